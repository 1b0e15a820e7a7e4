"""CRFs whose likelihood counts some tags more than others. Their decoding is the plain one's."""

from collections.abc import Sequence
from typing import Any, override

import torch
from torch import Tensor, nn

from allentrain.modules.conditional_random_field import ConditionalRandomField
from allentrain.modules.crf_partition import prefix_scores


class ConditionalRandomFieldWeightEmission(ConditionalRandomField):
    """Multiplies each tag's logits by its weight."""

    is_replayable = True
    label_weights: Tensor

    def __init__(self, num_tags: int, label_weights: Sequence[float], *args: Any, **kwargs: Any) -> None:
        super().__init__(num_tags, *args, **kwargs)
        self.register_buffer("label_weights", torch.tensor(label_weights, dtype=torch.float32))

    @override
    def _log_likelihood(
        self, logits: Tensor, start: Tensor, transitions: Tensor, end: Tensor, tags: Tensor, mask: Tensor
    ) -> Tensor:
        return super()._log_likelihood(logits * self.label_weights, start, transitions, end, tags, mask)


class ConditionalRandomFieldWeightTrans(ConditionalRandomFieldWeightEmission):
    """Multiplies each tag's logits, and the transitions out of it, by its weight."""

    is_replayable = True

    @override
    def _log_likelihood(
        self, logits: Tensor, start: Tensor, transitions: Tensor, end: Tensor, tags: Tensor, mask: Tensor
    ) -> Tensor:
        return super()._log_likelihood(logits, start, transitions * self.label_weights.unsqueeze(1), end, tags, mask)


class ConditionalRandomFieldWeightLannoy(ConditionalRandomFieldWeightEmission):
    """Writes the likelihood as a sum over tokens, and weights each by its gold tag (de Lannoy et al. 2012)."""

    is_replayable = True

    @override
    def _log_likelihood(
        self, logits: Tensor, start: Tensor, transitions: Tensor, end: Tensor, tags: Tensor, mask: Tensor
    ) -> Tensor:
        is_last = torch.arange(mask.size(1), device=mask.device) == mask.sum(1, keepdim=True) - 1
        logits = logits + end * is_last.unsqueeze(2)
        totals = nn.functional.pad(prefix_scores(logits, start, transitions).logsumexp(2), (1, 0)).diff()
        before = nn.functional.pad(tags[:, :-1], (1, 0), value=self.num_tags)
        scores = logits + nn.functional.embedding(before, torch.cat([transitions, start.unsqueeze(0)]))
        by_token = scores.gather(2, tags.unsqueeze(2)).squeeze(2) - totals
        return (by_token * self.label_weights[tags]).where(mask, 0).sum()


WEIGHT_STRATEGIES = {
    "emission": ConditionalRandomFieldWeightEmission,
    "emission_transition": ConditionalRandomFieldWeightTrans,
    "lannoy": ConditionalRandomFieldWeightLannoy,
}
