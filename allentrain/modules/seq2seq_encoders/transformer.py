"""torch's transformer encoder, trained from scratch."""

from typing import Literal, override

import torch
from torch import Tensor, nn

from allentrain.common.checks import ConfigurationError, DataError
from allentrain.modules.seq2seq_encoders.seq2seq_encoder import Seq2SeqEncoder
from allentrain.nn.util import add_positional_features, mask_or_ones


@Seq2SeqEncoder.register("pytorch_transformer")
class PytorchTransformer(Seq2SeqEncoder):
    """A transformer encoder that is trained from scratch.

    Args:
        input_dim: The size of each token's vector, coming in and going out. It must be a multiple of
            `num_attention_heads`.
        num_layers: How many layers of self-attention are stacked.
        feedforward_hidden_dim: The size of the hidden layer that follows the attention in each layer.
        num_attention_heads: How many parts each vector is cut into, each of which attends on its own.
        positional_encoding: What is added to a token's vector to mark its position: fixed waves (`sinusoidal`) or a
            learned vector (`embedding`). Unset, nothing is added.
        positional_embedding_size: How many positions have a learned vector, with `embedding`. A longer text is refused.
        dropout_prob: In training, the chance that an attention weight or a feature is dropped, within each layer.
        activation: The function after each layer's hidden layer.
        causal: Each token sees only itself and those before it, as a language model needs.
    """

    def __init__(
        self,
        input_dim: int,
        num_layers: int,
        feedforward_hidden_dim: int = 2048,
        num_attention_heads: int = 8,
        positional_encoding: Literal["sinusoidal", "embedding"] | None = None,
        positional_embedding_size: int = 512,
        dropout_prob: float = 0.1,
        activation: Literal["relu", "gelu"] = "relu",
        causal: bool = False,
    ) -> None:
        super().__init__()
        if input_dim % num_attention_heads:
            raise ConfigurationError(f"input_dim must be a multiple of the {num_attention_heads} heads.")
        layer = nn.TransformerEncoderLayer(
            input_dim, num_attention_heads, feedforward_hidden_dim, dropout_prob, activation, batch_first=True
        )
        self._transformer = nn.TransformerEncoder(layer, num_layers, enable_nested_tensor=False)
        for parameter in self.parameters():  # The layers start as copies of one.
            if parameter.dim() > 1:
                nn.init.xavier_uniform_(parameter)
        is_learned = positional_encoding == "embedding"
        self._positional_embedding = nn.Embedding(positional_embedding_size, input_dim) if is_learned else None
        self._is_sinusoidal = positional_encoding == "sinusoidal"
        self._input_dim = input_dim
        self._causal = causal

    @override
    def get_input_dim(self) -> int:
        return self._input_dim

    @override
    def get_output_dim(self) -> int:
        return self._input_dim

    def forward(self, inputs: Tensor, mask: Tensor | None = None) -> Tensor:
        length = inputs.size(1)
        mask = mask_or_ones(mask, inputs)
        if self._is_sinusoidal:
            inputs = add_positional_features(inputs)
        if self._positional_embedding is not None:
            limit = self._positional_embedding.num_embeddings
            if length > limit:
                raise DataError(f"a text has {length} tokens, but the positional_embedding_size is {limit}.")
            inputs = inputs + self._positional_embedding(torch.arange(length, device=inputs.device))
        if self._causal:  # Padding comes last, where no real token sees it.
            ahead = nn.Transformer.generate_square_subsequent_mask(length, inputs.device)
            return self._transformer(inputs, ahead, is_causal=True) * mask.unsqueeze(2)
        is_hidden = ~mask & (torch.arange(length, device=mask.device) > 0)  # An empty text must see something.
        return self._transformer(inputs, src_key_padding_mask=is_hidden) * mask.unsqueeze(2)
