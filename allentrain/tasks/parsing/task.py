"""A dependency tree for a sentence."""

from allentrain.data.task import Task


@Task.register("parsing")
class Parsing(Task):
    """A head and a relation for each word."""

    gold_roles = ("dependencies",)
    gold_fields = ("head_tags", "head_indices")
    predictor = "biaffine_dependency_parser"
    input_is_words = True
