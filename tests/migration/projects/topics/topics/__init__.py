from topics import model, predictor, reader  # noqa: F401
