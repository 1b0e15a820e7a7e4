"""The part of a multitask model that all of its heads share."""

from typing import Annotated, Any, override

import torch
from torch import Tensor, nn

from allentrain.common import After, Registrable
from allentrain.common.checks import ConfigurationError, check_dimensions_match
from allentrain.data import TextFieldTensors, Vocabulary
from allentrain.modules.seq2seq_encoders import Seq2SeqEncoder
from allentrain.modules.text_field_embedders import TextFieldEmbedder
from allentrain.modules.token_embedders.pretrained import PretrainedTransformerEmbedder, SubTokenMode, pool_words
from allentrain.modules.transformer.inspection import pieces_of
from allentrain.nn import Dropout
from allentrain.nn.util import get_text_field_mask

_UNKNOWN_ID = 1


class Backbone(nn.Module, Registrable):
    """Its `forward` takes a batch's fields by name, and returns the heads' inputs by name.

    The built-in heads read `encoded_text` and `encoded_text_mask`. Private encoders read `embedded_text`, if it is
    there, and otherwise `encoded_text`.
    """

    default_implementation = "encoder"

    def forward(self, *inputs: Any, **named_inputs: Any) -> dict[str, Any]:
        raise NotImplementedError

    def get_output_dim(self) -> int | None:
        """The size of `encoded_text`'s vectors. Without it, a head that needs the size has to be given `input_dim`."""
        return None

    def get_embedded_dim(self) -> int | None:
        """The size of the vectors that private encoders read."""
        return self.get_output_dim()

    def make_output_human_readable(self, output_dict: dict[str, Any]) -> dict[str, Any]:
        """What a prediction shows of the backbone's outputs: by default, nothing."""
        return {}


@Backbone.register("encoder")
class EncoderBackbone(Backbone):
    """Embeds the field `tokens` with any embedder and, optionally, runs any encoder over it.

    Args:
        text_field_embedder: Gives each token a vector.
        encoder: Puts each token's vector in context. Without one, the heads read the embedder's vectors.
        dropout: In training, the chance that a feature is dropped, after the embedder and again after the encoder.
        word_dropout: In training, the chance that a word is read as the unknown word, whose vector is otherwise never
            trained. Its characters stay.
    """

    def __init__(
        self,
        text_field_embedder: TextFieldEmbedder,
        encoder: Annotated[Seq2SeqEncoder | None, After("text_field_embedder")] = None,
        dropout: float = 0.0,
        word_dropout: float = 0.0,
    ) -> None:
        super().__init__()
        if not 0 <= word_dropout < 1:
            raise ConfigurationError(f"word_dropout must be from 0 to below 1, not {word_dropout}.")
        self.text_field_embedder = text_field_embedder
        self.encoder = encoder
        self.dropout = Dropout(dropout)
        self._word_dropout = word_dropout
        if encoder is not None:
            check_dimensions_match(
                encoder.get_input_dim(),
                text_field_embedder.get_output_dim(),
                "encoder's input size",
                "text_field_embedder's output size",
            )

    @override
    def get_output_dim(self) -> int:
        return self.get_embedded_dim() if self.encoder is None else self.encoder.get_output_dim()

    @override
    def get_embedded_dim(self) -> int:
        return self.text_field_embedder.get_output_dim()

    def forward(self, tokens: TextFieldTensors) -> dict[str, Any]:
        mask = get_text_field_mask(tokens)
        if self.training and self._word_dropout:
            tokens = self._with_unknown_words(tokens, mask)
        embedded = self.dropout(self.text_field_embedder(tokens))
        encoded = embedded if self.encoder is None else self.dropout(self.encoder(embedded, mask))
        return {"embedded_text": embedded, "encoded_text": encoded, "encoded_text_mask": mask}

    def _with_unknown_words(self, tokens: TextFieldTensors, mask: Tensor) -> TextFieldTensors:
        dropped = mask & (torch.rand(mask.shape, device=mask.device) < self._word_dropout)
        # Only the single_id indexer calls its tensor "tokens".
        changed = {name: dict(tensors) for name, tensors in tokens.items()}
        for tensors in changed.values():
            if "tokens" in tensors:
                tensors["tokens"] = tensors["tokens"].masked_fill(dropped, _UNKNOWN_ID)
        return changed


@Backbone.register("pretrained_transformer")
class PretrainedTransformerBackbone(Backbone):
    """A pretrained transformer that reads the field `text` or `tokens`.

    With the mismatched indexer, its vectors are for words, and otherwise for word pieces.

    Args:
        model_name: The model's name on the Hugging Face Hub, or its folder. The reader's tokenizer and indexer need the
            same.
        output_token_strings: Predictions show the text's word pieces, as `tokens`. It has no effect with the mismatched
            indexer.
        vocab_namespace: Does nothing, and is accepted for AllenNLP's configs. The pieces come from the tokenizer.
        sub_token_mode: With the mismatched indexer, whether a word's vector is the mean of its pieces' (`avg`) or its
            first piece's (`first`).
        dropout: In training, the chance that a feature of the transformer's output is dropped.
    """

    forwards_keys_to = PretrainedTransformerEmbedder

    def __init__(
        self,
        vocab: Vocabulary,
        model_name: str,
        *,
        output_token_strings: bool = True,
        vocab_namespace: str = "tags",
        sub_token_mode: SubTokenMode = "avg",
        dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        self._output_token_strings = output_token_strings
        self._embedder = PretrainedTransformerEmbedder(model_name, **kwargs)
        self._sub_token_mode = sub_token_mode
        self._dropout = Dropout(dropout)

    @override
    def get_output_dim(self) -> int:
        return self._embedder.get_output_dim()

    def forward(self, text: TextFieldTensors | None = None, tokens: TextFieldTensors | None = None) -> dict[str, Any]:
        indexed = list((text or tokens or {}).values())
        if len(indexed) != 1 or "token_ids" not in indexed[0]:
            raise ConfigurationError("This backbone needs a field text or tokens, with one pretrained indexer.")
        [tensors] = indexed
        mask = tensors["mask"]
        vectors = self._embedder(tensors["token_ids"], tensors.get("wordpiece_mask", mask), tensors.get("type_ids"))
        is_by_word = "offsets" in tensors
        if is_by_word:
            vectors = pool_words(vectors, tensors["offsets"], mask, self._sub_token_mode)
        outputs = {"encoded_text": self._dropout(vectors), "encoded_text_mask": mask}
        if self._output_token_strings and not is_by_word:
            outputs["token_ids"] = tensors["token_ids"]
        return outputs

    @override
    def make_output_human_readable(self, output_dict: dict[str, Any]) -> dict[str, Any]:
        if "token_ids" not in output_dict:
            return {}
        pieces = pieces_of(self._embedder.tokenizer, output_dict["token_ids"], output_dict["encoded_text_mask"])
        return {"tokens": pieces}
