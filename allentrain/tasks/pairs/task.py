"""A label for two texts."""

from typing import override

from allentrain.data.formats.sample import FileSample
from allentrain.data.task import Starter, Task
from allentrain.tasks.classification.task import Classification


@Task.register("pairs")
class Pairs(Classification):
    """One label for each pair of texts, as in natural language inference."""

    predictor = "textual_entailment"
    recognized_as = "pairs"

    @override
    def starter(self, sample: FileSample) -> Starter:
        from allentrain.tasks.pairs.starter import starter_for

        return starter_for(sample)
