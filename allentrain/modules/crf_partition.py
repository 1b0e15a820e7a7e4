"""The total score of all of a CRF's paths, with no autograd node for each token."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from allentrain.nn.fast_paths import may_stand_in, runs_on_host

MAX_SPREAD = 200.0
"""Up to this gap between transition scores, what underflows in fp64 is too small to matter."""
MAX_TREE_SIZE = 2**26
"""The tree keeps about this many numbers at most: the cube of the number of tags, for each token."""
_NEVER = -1e30
"""Not -inf, at which logsumexp has no gradient."""


def prefix_scores(logits: Tensor, start: Tensor, transitions: Tensor) -> Tensor:
    """For each token and tag, the log of the total score of the paths that end there."""
    first, *rest = logits.unbind(1)
    prefixes = [start + first]
    for emission in rest:
        prefixes.append((prefixes[-1].unsqueeze(2) + transitions).logsumexp(1) + emission)
    return torch.stack(prefixes, 1)


def log_partition(logits: Tensor, start: Tensor, transitions: Tensor, end: Tensor, last: Tensor) -> Tensor:
    """For each sequence, whose final position is in `last`, of shape (batch, 1)."""
    if may_stand_in() and not runs_on_host(logits) and logits.numel() * transitions.numel() <= MAX_TREE_SIZE:
        return _by_tree(logits, start, transitions, end, last)
    if not (may_stand_in(cpu_only=logits) and _spread(transitions) <= MAX_SPREAD):
        at_last = prefix_scores(logits, start, transitions).take_along_dim(last.unsqueeze(2), 1)[:, 0]
        return (at_last + end).logsumexp(1)
    places = torch.arange(logits.size(1), device=logits.device).view(-1, 1, 1)
    # The first and the last tokens take in the edges' scores, and the padding has none.
    scores = logits.transpose(0, 1) + start.where(places == 0, 0) + end.where(places == last, 0)
    return _ScaledForward.apply(scores.where(places <= last, 0), transitions, places <= last, places == last)


def _by_tree(logits: Tensor, start: Tensor, transitions: Tensor, end: Tensor, last: Tensor) -> Tensor:
    """Each token is a matrix of the scores from tag to tag. Each round joins neighbours, and halves their number."""
    size = len(start)
    stay = logits.new_full((size, size), _NEVER).fill_diagonal_(0)
    is_real = torch.arange(1, logits.size(1), device=logits.device) <= last
    first = (start + logits[:, :1]).unsqueeze(2).expand(-1, -1, size, -1)
    later = (transitions + logits[:, 1:, None]).where(is_real[:, :, None, None], stay)
    chain = torch.cat([first, later], 1).clamp(min=_NEVER)
    while chain.size(1) > 1:
        if chain.size(1) % 2:
            chain = torch.cat([chain, stay.expand(len(chain), 1, -1, -1)], 1)
        befores, afters = chain.unflatten(1, (-1, 2)).unbind(2)
        chain = (befores.unsqueeze(4) + afters.unsqueeze(2)).logsumexp(3)
    return (chain[:, 0, 0] + end).logsumexp(1)


def _spread(scores: Tensor) -> Tensor:
    low, high = scores.detach().aminmax()
    return high - low


class _ScaledForward(torch.autograd.Function):
    """The forward-backward algorithm on probabilities, which are rescaled to a sum of 1 at each token."""

    @staticmethod
    def forward(context: Any, scores: Tensor, transitions: Tensor, is_real: Tensor, is_last: Tensor) -> Tensor:
        # The largest scores are taken out before `exp`, and put back in the result.
        peaks = scores.amax(2, keepdim=True).double()
        top = transitions.max()
        emissions = (scores - peaks).exp()
        moves = (transitions.double() - top).exp()
        prefixes = emissions.clone(memory_format=torch.contiguous_format)
        totals = torch.empty_like(peaks)
        before = None
        for prefix, total in zip(prefixes, totals, strict=True):
            if before is not None:
                prefix *= before @ moves
            before = prefix.div_(torch.sum(prefix, 1, keepdim=True, out=total))
        context.save_for_backward(prefixes, emissions / totals, moves, is_last)
        log_totals = (totals.log() + peaks + top) * is_real
        return (log_totals.sum(0)[:, 0] - top).to(scores.dtype)  # No move leads to the first token.

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        prefixes, emissions, moves, is_last = context.saved_tensors
        suffixes = (is_last * gradient.unsqueeze(1).double()).expand_as(prefixes).contiguous()
        rows = suffixes.unbind()
        back = moves.T
        # From the last token but one to the first, each with the suffix and the emission of the token after it.
        for suffix, after, emission in zip(rows[-2::-1], rows[:0:-1], emissions.unbind()[:0:-1], strict=True):
            suffix.addmm_(after * emission, back)
        of_moves = moves * (prefixes[:-1].flatten(0, 1).T @ (suffixes * emissions)[1:].flatten(0, 1))
        return (prefixes * suffixes).to(gradient.dtype), of_moves.to(gradient.dtype), None, None
