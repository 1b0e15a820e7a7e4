"""Rules for which tokens may come next."""

from typing import override

import torch
from torch import Tensor

from allentrain.common import Registrable
from allentrain.common.checks import check_positive


class Constraint(Registrable):
    """Forbids some next tokens during a beam search."""

    def apply(self, history: Tensor, log_probs: Tensor) -> Tensor:
        """Gives `log_probs`, (hypotheses, tokens), with -inf for what may not follow each row of `history`."""
        raise NotImplementedError


@Constraint.register("repeated-ngram-blocking")
class RepeatedNGramBlockingConstraint(Constraint):
    """Keeps a sequence from repeating itself.

    Args:
        ngram_size: No run of this many tokens may occur twice in a sequence.
    """

    def __init__(self, ngram_size: int) -> None:
        check_positive(ngram_size=ngram_size)
        self.ngram_size = ngram_size

    @override
    def apply(self, history: Tensor, log_probs: Tensor) -> Tensor:
        if history.size(1) < self.ngram_size:
            return log_probs
        ngrams = history.unfold(1, self.ngram_size, 1)
        would_repeat = (ngrams[..., :-1] == ngrams[:, -1:, 1:]).all(2)
        return log_probs.scatter_add(1, ngrams[..., -1], torch.where(would_repeat, -torch.inf, 0.0).to(log_probs))
