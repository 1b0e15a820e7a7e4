"""A task that allentrain lacks, in one folder: which of two spellings of a word is right."""

from spelling import model, predictor, reader, task  # noqa: F401
