"""A vector for each span of a sequence."""

from typing import Any, override

import torch
from torch import Tensor, nn

from allentrain.common import Registrable
from allentrain.common.checks import ConfigurationError
from allentrain.modules.time_distributed import TimeDistributed
from allentrain.modules.token_embedders import Embedding
from allentrain.nn import util
from allentrain.nn.host import on_both, on_host


class SpanExtractor(nn.Module, Registrable):
    """Takes (batch, tokens, size) and each span's first and last position, and gives (batch, spans, output size)."""

    def forward(
        self,
        sequence_tensor: Tensor,
        span_indices: Tensor,
        sequence_mask: Tensor | None = None,
        span_indices_mask: Tensor | None = None,
    ) -> Tensor:
        raise NotImplementedError

    def get_input_dim(self) -> int:
        raise NotImplementedError

    def get_output_dim(self) -> int:
        raise NotImplementedError


class SpanExtractorWithSpanWidthEmbedding(SpanExtractor):
    """Joins a vector for the span's width to what a subclass's `_embed_spans` gives.

    Args:
        input_dim: The size of each token's vector.
        num_width_embeddings: How many widths, or buckets of widths, have a learned vector. Without buckets, no span may
            have more tokens than this. Unset, the width is not used.
        span_width_embedding_dim: The size of a width's vector. Give it together with `num_width_embeddings`.
        bucket_widths: Wider spans share a vector for each power of two, and the widest all share the last one.
    """

    def __init__(
        self,
        input_dim: int,
        num_width_embeddings: int | None = None,
        span_width_embedding_dim: int | None = None,
        bucket_widths: bool = False,
    ) -> None:
        super().__init__()
        if (num_width_embeddings is None) != (span_width_embedding_dim is None):
            raise ConfigurationError("Give both num_width_embeddings and span_width_embedding_dim, or neither.")
        self._input_dim = input_dim
        self._width_dim = span_width_embedding_dim or 0
        self._bucket_widths = bucket_widths
        self._span_width_embedding = Embedding(self._width_dim, num_width_embeddings) if self._width_dim else None

    @override
    def get_input_dim(self) -> int:
        return self._input_dim

    @override
    def get_output_dim(self) -> int:
        return self._input_dim + self._width_dim

    @override
    def forward(
        self,
        sequence_tensor: Tensor,
        span_indices: Tensor,
        sequence_mask: Tensor | None = None,
        span_indices_mask: Tensor | None = None,
    ) -> Tensor:
        is_real = 1 if span_indices_mask is None else span_indices_mask.unsqueeze(-1)
        spans = span_indices if span_indices_mask is None else on_both(_masked, span_indices, span_indices_mask)
        vectors = self._embed_spans(sequence_tensor, spans, sequence_mask, span_indices_mask)
        if self._span_width_embedding is not None:
            widths = spans[..., 1] - spans[..., 0]
            if self._bucket_widths:
                widths = util.bucket_values(widths, num_total_buckets=self._span_width_embedding.num_embeddings)
            vectors = torch.cat([vectors, self._span_width_embedding(widths)], dim=-1)
        return vectors * is_real

    def _embed_spans(
        self, sequence_tensor: Tensor, span_indices: Tensor, sequence_mask: Any = None, span_indices_mask: Any = None
    ) -> Tensor:
        raise NotImplementedError


def _masked(spans: Tensor, mask: Tensor) -> Tensor:
    return spans * mask.unsqueeze(-1)


def _starts_and_ends(spans: Tensor) -> tuple[Tensor, Tensor]:
    """With the host's copies, on which their range is checked."""
    return on_both(lambda both: both[..., 0], spans), on_both(lambda both: both[..., 1], spans)


def _select(sequences: Tensor, positions: Tensor, is_outside: Tensor, sentinel: Tensor) -> Tensor:
    """The vectors at `positions`, and the sentinel for those that are outside their sequence."""
    return sentinel.where(is_outside.unsqueeze(-1), util.batched_index_select(sequences, positions * ~is_outside))


@SpanExtractor.register("endpoint")
class EndpointSpanExtractor(SpanExtractorWithSpanWidthEmbedding):
    """Combines the vectors of a span's first token, x, and its last, y.

    Args:
        combination: The vectors that are joined, separated by commas, as in `x,y,x*y`. Each is `x`, `y`, or the two
            with `+`, `-`, `*` or `/` between them.
        use_exclusive_start_indices: x is the token before the span or, at the start of a text, a learned vector.
    """

    def __init__(
        self, input_dim: int, combination: str = "x,y", *, use_exclusive_start_indices: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(input_dim, **kwargs)
        self._combination = combination
        self._start_sentinel = nn.Parameter(torch.randn(1, 1, input_dim)) if use_exclusive_start_indices else None

    @override
    def get_output_dim(self) -> int:
        return util.get_combined_dim(self._combination, [self._input_dim] * 2) + self._width_dim

    @override
    def _embed_spans(
        self, sequence_tensor: Tensor, span_indices: Tensor, sequence_mask: Any = None, span_indices_mask: Any = None
    ) -> Tensor:
        starts, ends = _starts_and_ends(span_indices)
        if self._start_sentinel is None:
            first = util.batched_index_select(sequence_tensor, starts)
        else:
            first = _select(sequence_tensor, starts - 1, starts == 0, self._start_sentinel)
        return util.combine_tensors(self._combination, [first, util.batched_index_select(sequence_tensor, ends)])


@SpanExtractor.register("bidirectional_endpoint")
class BidirectionalEndpointSpanExtractor(SpanExtractorWithSpanWidthEmbedding):
    """For each direction of an encoder, combines its state before it has read the span, x, with its state after, y.

    Args:
        input_dim: The size of each token's vector, whose first half is from reading forwards and second half from
            reading backwards.
        forward_combination: What is made of the forward states, such as `y-x` or `x,y`. Commas separate vectors that
            are joined.
        backward_combination: What is made of the backward states, in the same notation.
        use_sentinels: Learns the states before the start and after the end of a text. Without them, a span at either
            edge is an error.
    """

    def __init__(
        self,
        input_dim: int,
        forward_combination: str = "y-x",
        backward_combination: str = "x-y",
        *,
        use_sentinels: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(input_dim, **kwargs)
        if input_dim % 2:
            raise ConfigurationError(f"input_dim must be even, as it has two directions, not {input_dim}.")
        self._forward_combination = forward_combination
        self._backward_combination = backward_combination
        self._start_sentinel = nn.Parameter(torch.randn(1, 1, input_dim // 2)) if use_sentinels else None
        self._end_sentinel = nn.Parameter(torch.randn(1, 1, input_dim // 2)) if use_sentinels else None

    @override
    def get_output_dim(self) -> int:
        sizes = [self._input_dim // 2] * 2
        forward_dim = util.get_combined_dim(self._forward_combination, sizes)
        backward_dim = util.get_combined_dim(self._backward_combination, sizes)
        return forward_dim + backward_dim + self._width_dim

    @override
    def _embed_spans(
        self, sequence_tensor: Tensor, span_indices: Tensor, sequence_mask: Any = None, span_indices_mask: Any = None
    ) -> Tensor:
        starts, ends = _starts_and_ends(span_indices)
        forwards, backwards = sequence_tensor.chunk(2, dim=-1)
        lengths = util.mask_or_ones(sequence_mask, sequence_tensor).sum(1, keepdim=True)
        is_first = starts == 0
        is_last = ends + 1 >= lengths
        if self._start_sentinel is None:
            _check_inside(span_indices, span_indices_mask, sequence_mask, sequence_tensor.size(1))
        zero = forwards.new_zeros(())
        start_sentinel = zero if self._start_sentinel is None else self._start_sentinel
        end_sentinel = zero if self._end_sentinel is None else self._end_sentinel
        forward_before = _select(forwards, starts - 1, is_first, start_sentinel)
        forward_after = util.batched_index_select(forwards, ends)
        backward_before = _select(backwards, ends + 1, is_last, end_sentinel)
        backward_after = util.batched_index_select(backwards, starts)
        of_forward = util.combine_tensors(self._forward_combination, [forward_before, forward_after])
        of_backward = util.combine_tensors(self._backward_combination, [backward_before, backward_after])
        return torch.cat([of_forward, of_backward], dim=-1)


def _check_inside(spans: Tensor, spans_mask: Tensor | None, sequence_mask: Tensor | None, width: int) -> None:
    starts, ends = on_host(spans).unbind(-1)
    lengths = width if sequence_mask is None else on_host(sequence_mask).bool().sum(1, keepdim=True)
    is_at_edge = (starts == 0) | (ends + 1 >= lengths)
    if (is_at_edge if spans_mask is None else is_at_edge & on_host(spans_mask).bool()).any():
        raise ValueError("A span at the edge of its sequence has no token beside it. Set use_sentinels.")


@SpanExtractor.register("max_pooling")
class MaxPoolingSpanExtractor(SpanExtractorWithSpanWidthEmbedding):
    """Each feature's largest value over the span's tokens."""

    @override
    def _embed_spans(
        self, sequence_tensor: Tensor, span_indices: Tensor, sequence_mask: Any = None, span_indices_mask: Any = None
    ) -> Tensor:
        members, mask = util.batched_span_select(sequence_tensor, span_indices)
        if sequence_mask is not None:
            is_token, _ = util.batched_span_select(sequence_mask.unsqueeze(-1), span_indices)
            mask = mask & is_token.squeeze(-1)
        return util.masked_max(members, mask.unsqueeze(-1), dim=-2) * mask.any(-1, keepdim=True)


@SpanExtractor.register("self_attentive")
class SelfAttentiveSpanExtractor(SpanExtractorWithSpanWidthEmbedding):
    """A mean of the span's tokens, weighted by a score that each token has (Lee et al. 2017)."""

    def __init__(self, input_dim: int, *args: Any, **kwargs: Any) -> None:
        super().__init__(input_dim, *args, **kwargs)
        self._global_attention = TimeDistributed(nn.Linear(input_dim, 1))

    @override
    def _embed_spans(
        self, sequence_tensor: Tensor, span_indices: Tensor, sequence_mask: Any = None, span_indices_mask: Any = None
    ) -> Tensor:
        scored = torch.cat([sequence_tensor, self._global_attention(sequence_tensor)], dim=-1)
        members, mask = util.batched_span_select(scored, span_indices)
        return util.weighted_sum(members[..., :-1], util.masked_softmax(members[..., -1], mask))
