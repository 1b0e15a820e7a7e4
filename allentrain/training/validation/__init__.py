"""When and how a model is validated, and which weights are the best."""
