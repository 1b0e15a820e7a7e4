"""Convolutions with max pooling."""

from typing import Any, override

import torch
from torch import Tensor, nn

from allentrain.common.checks import check_positive
from allentrain.modules.seq2vec_encoders.seq2vec_encoder import Seq2VecEncoder
from allentrain.nn import Activation
from allentrain.nn.fast_paths import may_stand_in, runs_on_host
from allentrain.nn.products import linear
from allentrain.nn.util import get_mask_from_sequence_lengths, mask_or_ones, masked_max

_MAX_MODE = 2  # What torch.embedding_bag calls the mode "max".


@Seq2VecEncoder.register("cnn")
class CnnEncoder(Seq2VecEncoder):
    """Slides filters over the sequence, and keeps each one's largest activation.

    Only windows of real tokens count. A sequence that is shorter than a filter has none, and gets 0 from it.

    Args:
        embedding_dim: The size of each token's vector as it comes in.
        num_filters: How many filters there are of each width. Each gives one number.
        ngram_filter_sizes: The filters' widths: how many neighbouring tokens each sees at once.
        conv_layer_activation: The function on each filter's output. Unset, it is ReLU.
        output_dim: Adds a linear layer to this size. Unset, the result's size is `num_filters` times the number of
            widths.
    """

    has_no_dropout = True
    is_replayable = True

    def __init__(
        self,
        embedding_dim: int,
        num_filters: int,
        ngram_filter_sizes: tuple[int, ...] = (2, 3, 4, 5),
        conv_layer_activation: Activation | None = None,
        output_dim: int | None = None,
    ) -> None:
        super().__init__()
        check_positive(num_filters=num_filters, ngram_filter_sizes=min(ngram_filter_sizes, default=0))
        self._embedding_dim = embedding_dim
        self._widths = tuple(ngram_filter_sizes)
        self._activation = conv_layer_activation or nn.ReLU()
        for index, width in enumerate(self._widths):
            self.add_module(f"conv_layer_{index}", nn.Conv1d(embedding_dim, num_filters, width))
        pooled_dim = num_filters * len(self._widths)
        self.projection_layer = nn.Linear(pooled_dim, output_dim) if output_dim else None
        self._output_dim = output_dim or pooled_dim

    @override
    def get_input_dim(self) -> int:
        return self._embedding_dim

    @override
    def get_output_dim(self) -> int:
        return self._output_dim

    def forward(self, tokens: Tensor, mask: Tensor | None) -> Tensor:
        lengths = mask_or_ones(mask, tokens).sum(1)
        convolutions = [getattr(self, f"conv_layer_{index}") for index in range(len(self._widths))]
        is_fast = may_stand_in(*convolutions, kinds=[nn.Conv1d]) and may_stand_in(self._activation)
        if is_fast and not runs_on_host(tokens):
            output = self._pool_in_one_product(convolutions, tokens, lengths)
        else:
            output = self._pool_width_by_width(convolutions, tokens, lengths, is_fast)
        return output if self.projection_layer is None else self.projection_layer(output)

    def _pool_in_one_product(self, convolutions: list[Any], tokens: Tensor, lengths: Tensor) -> Tensor:
        """With few launches, and no shape that depends on the lengths. Narrow filters are widened with zeros."""
        widest = max(self._widths)
        length = tokens.size(1)
        is_real = get_mask_from_sequence_lengths(lengths, length + widest - 1).unsqueeze(2)
        padded = nn.functional.pad(tokens, (0, 0, 0, widest - 1)).where(is_real, 0)
        filters = [nn.functional.pad(layer.weight, (0, widest - layer.kernel_size[0])) for layer in convolutions]
        bias = torch.cat([layer.bias for layer in convolutions])
        features = nn.functional.linear(padded.unfold(1, widest, 1).flatten(2), torch.cat(filters).flatten(1), bias)
        features = self._activation(features.view(-1, len(filters[0]))).view(len(tokens), length, len(filters), -1)
        ends_are_real = torch.stack([is_real[:, width - 1 : width - 1 + length] for width in self._widths], 2)
        return masked_max(features, ends_are_real, dim=1).where(ends_are_real[:, 0], 0).flatten(1)

    def _pool_width_by_width(self, convolutions: list[Any], tokens: Tensor, lengths: Tensor, is_fast: bool) -> Tensor:
        flat = tokens.flatten(0, 1)
        pooled = []
        for convolution, width in zip(convolutions, self._widths, strict=True):
            counts = (lengths - (width - 1)).clamp_(min=0)
            if is_fast:
                pooled.append(self._pool_real_windows(convolution, width, flat, counts))
            else:
                pooled.append(self._pool_padded(convolution, width, tokens, counts))
        return torch.cat(pooled, dim=1)

    def _pool_padded(self, convolution: Any, width: int, tokens: Tensor, counts: Tensor) -> Tensor:
        """`counts` has each sequence's number of real windows."""
        features = self._activation(convolution(nn.functional.pad(tokens.transpose(1, 2), (0, width - 1))))
        is_real = get_mask_from_sequence_lengths(counts, features.size(2)).unsqueeze(1)
        return masked_max(features, is_real, dim=2).masked_fill((counts == 0).unsqueeze(1), 0)

    def _pool_real_windows(self, convolution: Any, width: int, flat: Tensor, counts: Tensor) -> Tensor:
        """Spends no arithmetic on padding."""
        starts = get_mask_from_sequence_lengths(counts, len(flat) // len(counts)).view(-1).nonzero()
        places = starts + torch.arange(width, device=starts.device)
        windows = nn.functional.embedding(places, flat).flatten(1)
        features = linear(windows, convolution.weight.mT.flatten(1))
        # An activation that never falls leaves the largest value the largest, so it is needed for that one only.
        if type(self._activation) in (nn.ReLU, nn.Tanh):
            return self._activation(_max_of_runs(features, counts) + convolution.bias) * (counts > 0).unsqueeze(1)
        return _max_of_runs(self._activation(features + convolution.bias), counts) * (counts > 0).unsqueeze(1)


def _max_of_runs(features: Tensor, counts: Tensor) -> Tensor:
    """The maximum over consecutive runs of `counts` rows. An empty run gets any value."""
    if not len(features):
        return features.sum(0).expand(len(counts), -1)
    # embedding_bag only finds the winners, as its own backward pass loops over the features one by one.
    rows = torch.arange(len(features), device=features.device)
    *_, winners = torch.embedding_bag(features.detach(), rows, counts.cumsum(0) - counts, mode=_MAX_MODE)
    return features.gather(0, winners * (counts > 0).unsqueeze(1))
