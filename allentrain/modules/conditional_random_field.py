"""A linear-chain conditional random field."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from allentrain.common.tag_schemes import TagScheme, is_transition_allowed
from allentrain.modules.crf_partition import log_partition, prefix_scores
from allentrain.nn.fast_paths import may_stand_in, runs_on_host
from allentrain.nn.replay import padded_to_buckets, replayed
from allentrain.nn.util import mask_or_ones
from allentrain.nn.viterbi import best_paths, ranked_paths


def allowed_transitions(constraint_type: TagScheme, labels: Mapping[int, str]) -> list[tuple[int, int]]:
    """The pairs of tag ids that may be neighbours. With n tags, id n is the start and n + 1 the end."""
    befores = {**labels, len(labels): None}
    afters = {**labels, len(labels) + 1: None}
    return [
        (before, after)
        for before, before_tag in befores.items()
        for after, after_tag in afters.items()
        if is_transition_allowed(constraint_type, before_tag, after_tag)
    ]


class ConditionalRandomField(nn.Module):
    """Scores a tag sequence by its logits and its transitions. `constraints` limit decoding, not the likelihood."""

    is_replayable = True
    _constraint_mask: Tensor

    def __init__(
        self,
        num_tags: int,
        constraints: Sequence[tuple[int, int]] | None = None,
        include_start_end_transitions: bool = True,
    ) -> None:
        super().__init__()
        self.num_tags = num_tags
        self.include_start_end_transitions = include_start_end_transitions
        self.transitions = nn.Parameter(torch.empty(num_tags, num_tags))
        if include_start_end_transitions:
            self.start_transitions = nn.Parameter(torch.empty(num_tags))
            self.end_transitions = nn.Parameter(torch.empty(num_tags))
        allowed = torch.full((num_tags + 2, num_tags + 2), float(constraints is None))
        for pair in constraints or ():
            allowed[pair] = 1.0
        self.register_buffer("_constraint_mask", allowed)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.xavier_normal_(self.transitions)
        if self.include_start_end_transitions:
            nn.init.normal_(self.start_transitions)
            nn.init.normal_(self.end_transitions)

    def _scores(self, logits: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The logits and the start, middle and end transitions, in at least fp32: sums over a sentence need it."""
        if self.include_start_end_transitions:
            start: Tensor = self.start_transitions
            end: Tensor = self.end_transitions
        else:
            start = end = self.transitions.new_zeros(self.num_tags)
        dtype = torch.promote_types(logits.dtype, torch.float32)
        return logits.to(dtype), start.to(dtype), self.transitions.to(dtype), end.to(dtype)

    def forward(self, inputs: Tensor, tags: Tensor, mask: Tensor | None = None) -> Tensor:
        """The log likelihood of `tags`, summed over the batch. `inputs` is (batch, tokens, tags).

        Masked tokens are no part of the chain, wherever they stand.
        """
        return self._run(ConditionalRandomField._likelihood_of_real_tokens, inputs, tags, mask_or_ones(mask, inputs))

    def _run[T](self, method: Callable[..., T], *tensors: Tensor, then: tuple[int, ...] = ()) -> T:
        """Further padding changes nothing here, so a device gets the few shapes that it can replay."""
        if runs_on_host(tensors[0]) or not may_stand_in():
            return method(self, *tensors, *then)
        return replayed(self, method, *map(padded_to_buckets, tensors), *then)

    def _likelihood_of_real_tokens(self, inputs: Tensor, tags: Tensor, mask: Tensor) -> Tensor:
        order, mask = _real_tokens_first(mask)
        scores = self._scores(inputs.take_along_dim(order.unsqueeze(2), 1))
        return self._log_likelihood(*scores, tags.gather(1, order) * mask, mask)

    def _log_likelihood(
        self, logits: Tensor, start: Tensor, transitions: Tensor, end: Tensor, tags: Tensor, mask: Tensor
    ) -> Tensor:
        last = (mask.sum(1, keepdim=True) - 1).clamp(min=0)
        # Lookups, not indexing: the backward pass of indexing adds in an order that varies between runs.
        moves = transitions.flatten().index_select(0, (tags[:, :-1] * self.num_tags + tags[:, 1:]).flatten())
        gold = (
            logits.gather(2, tags.unsqueeze(2)).squeeze(2).where(mask, 0).sum(1)
            + moves.view_as(mask[:, 1:]).where(mask[:, 1:], 0).sum(1)
            + start.index_select(0, tags[:, 0])
            + end.index_select(0, tags.gather(1, last).squeeze(1))
        )
        return (gold - log_partition(logits, start, transitions, end, last)).where(mask[:, 0], 0).sum()

    def log_marginals(self, inputs: Tensor, mask: Tensor | None = None) -> Tensor:
        """The log probability of each tag at each token, over all the sequences that have it there."""
        mask = mask_or_ones(mask, inputs)
        logits, start, transitions, end = self._scores(inputs)
        suffixes = [end.expand(len(logits), -1)]
        for emission, real in zip(logits.unbind(1)[:0:-1], mask.unsqueeze(2).unbind(1)[:0:-1], strict=True):
            onwards = transitions + (emission + suffixes[-1]).unsqueeze(1)
            suffixes.append(onwards.logsumexp(2).where(real, end))
        return (prefix_scores(logits, start, transitions) + torch.stack(suffixes[::-1], 1)).log_softmax(2)

    @torch.no_grad()
    def decode(self, logits: Tensor, mask: Tensor | None = None, top_k: int = 1) -> tuple[Tensor, Tensor]:
        """The best allowed paths, (batch, top_k, tokens), and their scores: -inf where there are too few paths."""
        paths, scores = self._run(ConditionalRandomField._decode, logits, mask_or_ones(mask, logits), then=(top_k,))
        return paths[: logits.size(0), :, : logits.size(1)], scores[: logits.size(0)]

    def _decode(self, logits: Tensor, mask: Tensor, top_k: int) -> tuple[Tensor, Tensor]:
        logits, start, transitions, end = self._scores(logits)
        size = self.num_tags
        penalty = self._constraint_mask.log()  # 0 where a move is allowed, and -inf elsewhere.
        start = start + penalty[size, :size]
        end = end + penalty[:size, size + 1]
        transitions = transitions + penalty[:size, :size]
        return best_paths(logits, mask, start, transitions, end, top_k)

    def viterbi_tags(self, logits: Tensor, mask: Tensor | None = None, top_k: int | None = None) -> list[Any]:
        """Each sequence's best (tags, score) or, with `top_k`, a list of those."""
        order, mask = _real_tokens_first(mask_or_ones(mask, logits))
        paths, scores = self.decode(logits.take_along_dim(order.unsqueeze(2), 1), mask, top_k or 1)
        ranked = ranked_paths(paths, scores, mask)
        return ranked if top_k else [options[0] for options in ranked]


def _real_tokens_first(mask: Tensor) -> tuple[Tensor, Tensor]:
    """The order of positions that puts the masked ones last, and the mask in that order."""
    mask, order = mask.sort(dim=1, descending=True, stable=True)
    return order, mask
