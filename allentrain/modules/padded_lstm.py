"""`nn.LSTM`'s function for a GPU. No shape depends on the lengths, so nothing is read back, and it can be replayed."""

import torch
from torch import Tensor, nn

from allentrain.nn.replay import padded_to_buckets, replayed


def run_padded_lstm(lstm: nn.LSTM, inputs: Tensor, lengths: Tensor) -> Tensor:
    """The output at every token, and zeros at padding."""
    outputs = replayed(lstm, _run_layers, padded_to_buckets(inputs), padded_to_buckets(lengths))
    return outputs[: inputs.size(0), : inputs.size(1)]


def _run_layers(lstm: nn.LSTM, inputs: Tensor, lengths: Tensor) -> Tensor:
    places = torch.arange(inputs.size(1), device=inputs.device).unsqueeze(1)
    is_real = (places < lengths).unsqueeze(2)
    # Reverses each sequence and leaves its padding last, where no real output sees it.
    mirror = torch.where(places < lengths, lengths - 1 - places, places).unsqueeze(2)
    vectors = inputs.transpose(0, 1).to(next(lstm.parameters()).dtype).where(is_real, 0)
    # Autocast would run cuDNN in fp16 even under bf16, where no loss scale protects the gradients.
    with torch.autocast("cuda", enabled=False):
        for layer in range(lstm.num_layers):
            if layer > 0:  # Not cuDNN's own dropout, whose generator cannot be seeded for each step.
                vectors = nn.functional.dropout(vectors, lstm.dropout, lstm.training)
            outputs = _run_direction(lstm, f"l{layer}", vectors)
            if lstm.bidirectional:
                backwards = _run_direction(lstm, f"l{layer}_reverse", vectors.gather(0, mirror.expand_as(vectors)))
                outputs = torch.cat([outputs, backwards.gather(0, mirror.expand_as(backwards))], 2)
            vectors = outputs
    return vectors.where(is_real, 0).transpose(0, 1).contiguous()


def _run_direction(lstm: nn.LSTM, name: str, vectors: Tensor) -> Tensor:
    weights = [getattr(lstm, f"weight_{kind}_{name}") for kind in ("ih", "hh")]
    for kind in ("ih", "hh"):
        weights.append(getattr(lstm, f"bias_{kind}_{name}") if lstm.bias else vectors.new_zeros(len(weights[0])))
    # cuDNN wants them in one block of memory, in this order.
    parts = torch.cat([weight.flatten() for weight in weights]).split([weight.numel() for weight in weights])
    return run_one_way(vectors, [part.view_as(weight) for part, weight in zip(parts, weights, strict=True)])


def run_one_way(vectors: Tensor, weights: list[Tensor]) -> Tensor:
    """One layer over (tokens, batch, size), from a state of zeros. `weights` are its two matrices and two biases."""
    zeros = vectors.new_zeros(1, vectors.size(1), weights[1].size(1))
    outputs, _, _ = torch.lstm(
        vectors,
        (zeros, zeros),
        weights,
        has_biases=True,
        num_layers=1,
        dropout=0.0,
        train=torch.is_grad_enabled(),
        bidirectional=False,
        batch_first=False,
    )
    return outputs
