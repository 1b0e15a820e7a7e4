"""What the modules around pretrained transformers share."""
