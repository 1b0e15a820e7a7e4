"""How finished sequences are ranked."""

from torch import Tensor
from typing_extensions import override

from allentrain.common import Registrable


class FinalSequenceScorer(Registrable):
    default_implementation = "sequence-log-prob"

    def score(self, predictions: Tensor, log_probabilities: Tensor, end_index: int) -> Tensor:
        """Takes (batch, beam, steps) and (batch, beam), and gives (batch, beam). Higher is better."""
        raise NotImplementedError


@FinalSequenceScorer.register("sequence-log-prob")
class SequenceLogProbabilityScorer(FinalSequenceScorer):
    @override
    def score(self, predictions: Tensor, log_probabilities: Tensor, end_index: int) -> Tensor:
        return log_probabilities


@FinalSequenceScorer.register("length-normalized-sequence-log-prob")
class LengthNormalizedSequenceLogProbabilityScorer(FinalSequenceScorer):
    """The log probability over length ** `length_penalty`. The end token counts once."""

    def __init__(self, length_penalty: float = 1.0) -> None:
        self.length_penalty = length_penalty

    @override
    def score(self, predictions: Tensor, log_probabilities: Tensor, end_index: int) -> Tensor:
        lengths = (predictions != end_index).sum(2) + (predictions[..., -1] == end_index)
        return log_probabilities / lengths**self.length_penalty
