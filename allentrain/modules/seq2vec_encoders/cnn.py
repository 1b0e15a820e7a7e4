"""Convolutions with max pooling."""

import torch
from torch import Tensor, nn
from typing_extensions import override

from allentrain.common.checks import check_positive
from allentrain.modules.seq2vec_encoders.seq2vec_encoder import Seq2VecEncoder
from allentrain.nn import Activation
from allentrain.nn.util import mask_or_ones

_MAX_MODE = 2


@Seq2VecEncoder.register("cnn")
class CnnEncoder(Seq2VecEncoder):
    """Each filter's largest activation (ReLU by default) over the windows that hold only real tokens.

    A sequence that is shorter than a filter has no such window, and gets 0 from it.
    """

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
        # Only windows of real tokens are gathered, so that no arithmetic is spent on padding.
        mask, flat = mask_or_ones(mask, tokens), tokens.flatten(0, 1)
        lengths = mask.sum(1)
        pooled = []
        for index, width in enumerate(self._widths):
            convolution, counts = getattr(self, f"conv_layer_{index}"), (lengths - (width - 1)).clamp_(min=0)
            starts = (torch.arange(mask.size(1), device=mask.device) < counts.unsqueeze(1)).view(-1).nonzero()
            windows = nn.functional.embedding(starts + torch.arange(width, device=mask.device), flat).flatten(1)
            features = nn.functional.linear(windows, convolution.weight.mT.flatten(1))
            pooled.append(self._pool(features, convolution.bias, counts))
        output = torch.cat(pooled, dim=1)
        return output if self.projection_layer is None else self.projection_layer(output)

    def _pool(self, features: Tensor, bias: Tensor, counts: Tensor) -> Tensor:
        # An activation that never falls leaves the largest value the largest, so it is needed for that one only.
        if type(self._activation) in (nn.ReLU, nn.Tanh):
            return self._activation(_max_of_runs(features, counts) + bias) * (counts > 0).unsqueeze(1)
        return _max_of_runs(self._activation(features + bias), counts) * (counts > 0).unsqueeze(1)


def _max_of_runs(features: Tensor, counts: Tensor) -> Tensor:
    """The maximum over consecutive runs of `counts` rows. An empty run gets any value."""
    if not len(features):
        return features.sum(0).expand(len(counts), -1)
    # embedding_bag only finds the winners, as its own backward pass loops over the features one by one.
    rows = torch.arange(len(features), device=features.device)
    *_, winners = torch.embedding_bag(features.detach(), rows, counts.cumsum(0) - counts, mode=_MAX_MODE)
    return features.gather(0, winners * (counts > 0).unsqueeze(1))
