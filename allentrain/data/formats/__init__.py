"""Tables, JSON lines and CoNLL, which know nothing of tasks."""
