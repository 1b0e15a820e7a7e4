"""A linear-chain conditional random field."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from allentrain.common.tag_schemes import TagScheme, is_transition_allowed
from allentrain.modules.crf_partition import log_partition, prefix_scores
from allentrain.nn.util import mask_or_ones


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
        edges = [self.transitions.new_zeros(self.num_tags)] * 2
        start, end = (self.start_transitions, self.end_transitions) if self.include_start_end_transitions else edges
        dtype = torch.promote_types(logits.dtype, torch.float32)
        return logits.to(dtype), start.to(dtype), self.transitions.to(dtype), end.to(dtype)

    def forward(self, inputs: Tensor, tags: Tensor, mask: Tensor | None = None) -> Tensor:
        """The log likelihood of `tags`, summed over the batch. `inputs` is (batch, tokens, tags)."""
        mask = mask_or_ones(mask, inputs)
        logits, start, transitions, end = self._scores(inputs)
        last = (mask.sum(1, keepdim=True) - 1).clamp(min=0)
        tags = tags * mask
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
            suffixes.append((transitions + (emission + suffixes[-1]).unsqueeze(1)).logsumexp(2).where(real, end))
        return (prefix_scores(logits, start, transitions) + torch.stack(suffixes[::-1], 1)).log_softmax(2)

    @torch.no_grad()
    def decode(self, logits: Tensor, mask: Tensor | None = None, top_k: int = 1) -> tuple[Tensor, Tensor]:
        """The best allowed paths, (batch, top_k, tokens), and their scores: -inf where there are too few paths."""
        mask = mask_or_ones(mask, logits)
        logits, start, transitions, end = self._scores(logits)
        size, penalty = self.num_tags, self._constraint_mask.log()
        start, end = start + penalty[size, :size], end + penalty[:size, size + 1]
        transitions = transitions + penalty[:size, :size]
        if top_k == 1:
            return _best_path(logits, mask, start, transitions, end)
        # A state is a tag and a rank among the paths that end in it, numbered tag * top_k + rank.
        into = transitions.T.repeat_interleave(top_k, 1)
        scores = nn.functional.pad((start + logits[:, 0]).unsqueeze(2), (0, top_k - 1), value=-torch.inf).flatten(1)
        stay, pointers = torch.arange(size * top_k, device=logits.device), []
        for emission, real in zip(logits.unbind(1)[1:], mask.unsqueeze(2).unbind(1)[1:], strict=True):
            best, previous = (scores.unsqueeze(1) + into).topk(top_k)
            scores = (best + emission.unsqueeze(2)).flatten(1).where(real, scores)
            pointers.append(previous.flatten(1).where(real, stay))
        totals, state = (scores + end.repeat_interleave(top_k)).topk(top_k)
        states = [state]
        for previous in reversed(pointers):
            states.append(previous.gather(1, states[-1]))
        return torch.stack(states[::-1], 2) // top_k * mask.unsqueeze(1), totals

    def viterbi_tags(self, logits: Tensor, mask: Tensor | None = None, top_k: int | None = None) -> list[Any]:
        """Each sequence's best (tags, score) or, with `top_k`, a list of those."""
        paths, scores = self.decode(logits, mask, top_k or 1)
        ranked = ranked_paths(paths, scores, mask_or_ones(mask, logits))
        return ranked if top_k else [options[0] for options in ranked]


def ranked_paths(paths: Tensor, scores: Tensor, mask: Tensor) -> list[list[tuple[list[int], float]]]:
    """The result of `decode` as lists, without padding and without runners-up that are impossible."""
    return [
        [
            (path[:length], score)
            for rank, (path, score) in enumerate(zip(own_paths, own_scores, strict=True))
            if rank == 0 or score > -torch.inf
        ]
        for own_paths, own_scores, length in zip(paths.tolist(), scores.tolist(), mask.sum(1).tolist(), strict=True)
    ]


def _best_path(logits: Tensor, mask: Tensor, start: Tensor, transitions: Tensor, end: Tensor) -> tuple[Tensor, Tensor]:
    """Viterbi without back-pointers: finding a maximum is far quicker than finding its place, for every tag."""
    prefixes = logits.permute(1, 2, 0).clone(memory_format=torch.contiguous_format)  # The batch is innermost.
    prefixes[0] += start.unsqueeze(1)
    moves = transitions.unsqueeze(2)
    for before, prefix in pairwise(prefixes.unbind()):
        prefix += (before.unsqueeze(1) + moves).amax(0)
    # Each sequence's padding takes an extra tag, for the end, to which its last token moves.
    into, stop = torch.cat([transitions.T, end.unsqueeze(0)]), len(end)
    tags, path = mask.new_full(mask.shape[:1], stop, dtype=torch.long), []
    for prefix, is_padding in zip(prefixes.mT.unbind()[::-1], (~mask).unbind(1)[::-1], strict=True):
        path.append(tags := (into.index_select(0, tags) + prefix).argmax(1).masked_fill_(is_padding, stop))
    last = (mask.sum(1) - 1).clamp(min=0)
    totals = (prefixes[last, :, torch.arange(len(last), device=last.device)] + end).amax(1, keepdim=True)
    return (torch.stack(path[::-1], 1) * mask).unsqueeze(1), totals
