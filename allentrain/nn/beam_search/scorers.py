"""How finished sequences are ranked."""

from typing import override

from torch import Tensor

from allentrain.common import Registrable


class FinalSequenceScorer(Registrable):
    """Ranks the sequences that a beam search ends with."""

    default_implementation = "sequence-log-prob"

    def score(self, predictions: Tensor, log_probabilities: Tensor, end_index: int) -> Tensor:
        """Takes (batch, beam, steps) and (batch, beam), and gives (batch, beam). Higher is better."""
        raise NotImplementedError


@FinalSequenceScorer.register("sequence-log-prob")
class SequenceLogProbabilityScorer(FinalSequenceScorer):
    """Ranks sequences by their log probability, which favours short ones."""

    @override
    def score(self, predictions: Tensor, log_probabilities: Tensor, end_index: int) -> Tensor:
        return log_probabilities


@FinalSequenceScorer.register("length-normalized-sequence-log-prob")
class LengthNormalizedSequenceLogProbabilityScorer(FinalSequenceScorer):
    """Ranks sequences by their log probability over a power of their length, in which the end token counts once.

    Args:
        length_penalty: The power. 0 takes no account of length, and a higher one favours longer sequences.
    """

    def __init__(self, length_penalty: float = 1.0) -> None:
        self.length_penalty = length_penalty

    @override
    def score(self, predictions: Tensor, log_probabilities: Tensor, end_index: int) -> Tensor:
        lengths = (predictions != end_index).sum(2) + (predictions[..., -1] == end_index)
        return log_probabilities / lengths**self.length_penalty
