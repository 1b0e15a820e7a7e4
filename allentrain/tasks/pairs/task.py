"""A label for two texts."""

from typing_extensions import override

from allentrain.data.formats.sample import FileSample
from allentrain.data.task import Task
from allentrain.tasks.classification.task import Classification


@Task.register("pairs")
class Pairs(Classification):
    """One label for each pair of texts, as in natural language inference."""

    predictor = "textual_entailment"
    starter = Task.starter

    @override
    def recognizes(self, sample: FileSample) -> bool:
        return False
