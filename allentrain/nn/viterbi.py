"""The best tag sequences under scores for tags and for transitions."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn


def best_paths(
    logits: Tensor, mask: Tensor, start: Tensor, transitions: Tensor, end: Tensor, top_k: int
) -> tuple[Tensor, Tensor]:
    """(batch, top_k, tokens), and their scores: -inf where there are too few paths."""
    if top_k == 1:
        return _best_path(logits, mask, start, transitions, end)
    size = len(start)
    # A state is a tag and a rank among the paths that end in it, numbered tag * top_k + rank.
    into = transitions.T.repeat_interleave(top_k, 1)
    first_scores = (start + logits[:, 0]).unsqueeze(2)
    scores = nn.functional.pad(first_scores, (0, top_k - 1), value=-torch.inf).flatten(1)
    stay = torch.arange(size * top_k, device=logits.device)
    pointers = []
    for emission, real in zip(logits.unbind(1)[1:], mask.unsqueeze(2).unbind(1)[1:], strict=True):
        best, previous = (scores.unsqueeze(1) + into).topk(top_k)
        scores = (best + emission.unsqueeze(2)).flatten(1).where(real, scores)
        pointers.append(previous.flatten(1).where(real, stay))
    totals, state = (scores + end.repeat_interleave(top_k)).topk(top_k)
    states = [state]
    for previous in reversed(pointers):
        states.append(previous.gather(1, states[-1]))
    tags = torch.stack(states[::-1], 2) // top_k
    return tags * mask.unsqueeze(1), totals


def viterbi_decode(
    tag_sequence: Tensor,
    transition_matrix: Tensor,
    tag_observations: Sequence[int] | None = None,
    allowed_start_transitions: Tensor | None = None,
    allowed_end_transitions: Tensor | None = None,
    top_k: int | None = None,
) -> tuple[Any, Tensor]:
    """One (tokens, tags) sequence's best path and its score, or the `top_k` of each.

    An observation other than -1 fixes that token's tag. The two `allowed_` tensors are scores, such as 0 and -inf.
    """
    logits = tag_sequence.detach().clone()
    for position, tag in enumerate(tag_observations or ()):
        if tag != -1:
            logits[position, torch.arange(logits.size(1)) != tag] = -torch.inf
    zeros = logits.new_zeros(logits.size(1))
    start = zeros if allowed_start_transitions is None else allowed_start_transitions
    end = zeros if allowed_end_transitions is None else allowed_end_transitions
    mask = torch.ones_like(logits[None, :, 0], dtype=torch.bool)
    paths, scores = best_paths(logits[None], mask, start, transition_matrix.detach(), end, top_k or 1)
    tags = [path for path, _ in ranked_paths(paths, scores, mask)[0]]
    if top_k:
        return tags, scores[0, : len(tags)]
    return tags[0], scores[0, 0]


def ranked_paths(paths: Tensor, scores: Tensor, mask: Tensor) -> list[list[tuple[list[int], float]]]:
    """The result of `best_paths` as lists, without padding and without runners-up that are impossible."""
    ranked = []
    for own_paths, own_scores, length in zip(paths.tolist(), scores.tolist(), mask.sum(1).tolist(), strict=True):
        best, *others = ((path[:length], score) for path, score in zip(own_paths, own_scores, strict=True))
        ranked.append([best, *((path, score) for path, score in others if score > -torch.inf)])
    return ranked


def _best_path(logits: Tensor, mask: Tensor, start: Tensor, transitions: Tensor, end: Tensor) -> tuple[Tensor, Tensor]:
    """Viterbi without back-pointers: finding a maximum is far quicker than finding its place, for every tag."""
    prefixes = logits.permute(1, 2, 0).clone(memory_format=torch.contiguous_format)  # The batch is innermost.
    prefixes[0] += start.unsqueeze(1)
    moves = transitions.unsqueeze(2)
    for before, prefix in pairwise(prefixes.unbind()):
        prefix += (before.unsqueeze(1) + moves).amax(0)
    # Each sequence's padding takes an extra tag, for the end, to which its last token moves.
    into = torch.cat([transitions.T, end.unsqueeze(0)])
    stop = len(end)
    tags = mask.new_full(mask.shape[:1], stop, dtype=torch.long)
    path = []
    for prefix, is_padding in zip(prefixes.mT.unbind()[::-1], (~mask).unbind(1)[::-1], strict=True):
        tags = (into.index_select(0, tags) + prefix).argmax(1).masked_fill_(is_padding, stop)
        path.append(tags)
    last = (mask.sum(1) - 1).clamp(min=0)
    totals = (prefixes[last, :, torch.arange(len(last), device=last.device)] + end).amax(1, keepdim=True)
    return (torch.stack(path[::-1], 1) * mask).unsqueeze(1), totals
