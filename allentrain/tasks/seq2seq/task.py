"""One text for another."""

from typing import override

from allentrain.data.formats.sample import FileSample
from allentrain.data.task import Starter, Task


@Task.register("seq2seq")
class Seq2Seq(Task):
    """A target text for each source text, as in translation."""

    gold_roles = ("target",)
    gold_fields = ("target_tokens",)
    gold_metadata = ("target",)
    predictor = "seq2seq"
    column_options = ("text_column", "second_text_column")

    @override
    def recognizes(self, sample: FileSample) -> bool:
        from allentrain.tasks.seq2seq.starter import has_sources_and_targets

        return has_sources_and_targets(sample)

    @override
    def starter(self, sample: FileSample) -> Starter:
        from allentrain.tasks.seq2seq.starter import starter_for

        return starter_for(sample)
