"""One text for another."""

from allentrain.data.task import Task


@Task.register("seq2seq")
class Seq2Seq(Task):
    """A target text for each source text, as in translation."""

    gold_roles = ("target",)
    gold_fields = ("target_tokens",)
    gold_metadata = ("target",)
    predictor = "seq2seq"
