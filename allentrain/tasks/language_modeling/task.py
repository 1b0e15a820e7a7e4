"""The next token of a text."""

from allentrain.data.task import Task


@Task.register("language_modeling")
class LanguageModeling(Task):
    """Each token of a text, from those before it. The text is its own answer."""

    gold_roles = gold_fields = ()
    predictor = "language_model"
