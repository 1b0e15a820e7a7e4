"""Files and rows as records. A format knows nothing of tasks. `opening.open_source` is the way in."""
