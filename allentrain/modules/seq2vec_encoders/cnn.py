"""Convolutions with max pooling."""

import torch
from overrides import override
from torch import Tensor, nn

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
        # The real tokens are laid end to end, so that no arithmetic is spent on padding.
        mask = mask_or_ones(mask, tokens)
        lengths = mask.sum(1)
        flat = tokens.flatten(0, 1).index_select(0, mask.flatten().nonzero().squeeze(1))
        tokens_left = (lengths.unsqueeze(1) - mask.cumsum(1) + 1)[mask]
        widest = max(self._widths)
        extended = nn.functional.pad(flat, (0, 0, 0, widest))
        windows = torch.cat([extended[offset : offset + len(flat) + 1] for offset in range(widest)], dim=1)
        pooled = []
        for index, width in enumerate(self._widths):
            convolution = getattr(self, f"conv_layer_{index}")
            weight = convolution.weight.transpose(1, 2).flatten(1)
            features = self._activation(nn.functional.linear(windows[:, : weight.size(1)], weight, convolution.bias))
            starts, counts = (tokens_left >= width).nonzero().squeeze(1), (lengths - width + 1).clamp(min=0)
            pooled.append(_max_of_runs(features, starts, counts))
        output = torch.cat(pooled, dim=1)
        return output if self.projection_layer is None else self.projection_layer(output)


def _max_of_runs(features: Tensor, rows: Tensor, counts: Tensor) -> Tensor:
    """The maximum of `features[rows]` over consecutive runs of `counts` rows, and 0 for an empty run."""
    # embedding_bag only finds the winners, as its own backward pass loops over the features one by one.
    *_, winners = torch.embedding_bag(features.detach(), rows, counts.cumsum(0) - counts, mode=_MAX_MODE)
    has_rows = (counts > 0).unsqueeze(1)
    return features.gather(0, winners * has_rows) * has_rows
