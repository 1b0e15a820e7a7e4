"""Encoders that read one special token of a transformer's output."""

from typing import Any, override

from torch import Tensor

from allentrain.common import JsonDict
from allentrain.common.checks import ConfigurationError
from allentrain.modules.seq2vec_encoders.seq2vec_encoder import Seq2VecEncoder
from allentrain.modules.transformer.tuning import PretrainedLoader
from allentrain.nn import Dropout
from allentrain.nn.util import get_final_encoder_states, mask_or_ones


@Seq2VecEncoder.register("cls_pooler")
class ClsPooler(Seq2VecEncoder):
    """One token's vector, by default the first one's, which a transformer uses to sum up the text.

    Args:
        embedding_dim: The size of each token's vector, and so of the result.
        cls_is_last_token: Takes the last real token, for models such as GPT-2 in which only that one has seen the whole
            text.
    """

    reads_first_token_only = True

    def __init__(self, embedding_dim: int, cls_is_last_token: bool = False) -> None:
        super().__init__()
        self._embedding_dim = embedding_dim
        self.reads_first_token_only = not cls_is_last_token

    @override
    def get_input_dim(self) -> int:
        return self._embedding_dim

    @override
    def get_output_dim(self) -> int:
        return self._embedding_dim

    def forward(self, tokens: Tensor, mask: Tensor | None = None) -> Tensor:
        if self.reads_first_token_only:
            return tokens[:, 0]
        return get_final_encoder_states(tokens, mask_or_ones(mask, tokens))


@Seq2VecEncoder.register("bert_pooler")
class BertPooler(ClsPooler):
    """The pretrained model's own pooling layer, on the first token.

    Args:
        pretrained_model: The name on the Hugging Face Hub, or the folder, of the model whose pooling layer is taken.
        override_weights_file: A file of weights for that whole model, from which the layer is taken instead.
        override_weights_strip_prefix: What stands before the model's own names in `override_weights_file`.
        load_weights: If false, the layer starts from random weights.
        requires_grad: If false, the layer does not train.
        dropout: In training, the chance that a feature of the pooled vector is dropped.
        transformer_kwargs: Passed to transformers' `from_pretrained` when the model is loaded.
    """

    reads_first_token_only = True

    def __init__(
        self,
        pretrained_model: str,
        *,
        override_weights_file: str | None = None,
        override_weights_strip_prefix: str | None = None,
        load_weights: bool = True,
        requires_grad: bool = True,
        dropout: float = 0.0,
        transformer_kwargs: JsonDict | None = None,
    ) -> None:
        model: Any = PretrainedLoader(
            pretrained_model,
            train_parameters=requires_grad,
            load_weights=load_weights,
            override_weights_file=override_weights_file,
            override_weights_strip_prefix=override_weights_strip_prefix,
            transformer_kwargs=transformer_kwargs,
        ).transformer_model
        if getattr(model, "pooler", None) is None:
            raise ConfigurationError(f"{pretrained_model} has no pooling layer. Use cls_pooler.")
        super().__init__(model.config.hidden_size)
        self.pooler = model.pooler
        self._dropout = Dropout(dropout)

    def forward(self, tokens: Tensor, mask: Tensor | None = None) -> Tensor:
        return self._dropout(self.pooler(tokens))
