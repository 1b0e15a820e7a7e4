"""Taggers as the heads of a multitask model."""

from typing import Annotated, Any, override

from torch import Tensor

from allentrain.common import After
from allentrain.common.checks import ConfigurationError
from allentrain.data import Vocabulary
from allentrain.models.head import Head
from allentrain.models.model import Outputs
from allentrain.modules import Seq2SeqEncoder
from allentrain.modules.seq2seq_encoders import PassThroughEncoder
from allentrain.tasks.tagging.models import Metadata, PathTagger, SoftmaxTagger, Tagger


class TaggingHead(Head, Tagger):
    """Runs the head's own `encoder`, and then tags.

    Args:
        input_dim: The size of the backbone's vectors. It is needed only if the backbone does not tell it.
        encoder: An encoder of this head's own, which reads the backbone's vectors before they are tagged.
    """

    @override
    def get_input_dim(self) -> int:
        return self.encoder.get_input_dim()

    def forward(
        self, encoded_text: Tensor, encoded_text_mask: Tensor, tags: Tensor | None = None, metadata: Metadata = None
    ) -> Outputs:
        return self._tag(self.encoder(encoded_text, encoded_text_mask), encoded_text_mask, tags, metadata)


@Head.register("tagger")
class TaggerHead(TaggingHead, SoftmaxTagger):
    """Chooses each token's tag by itself, from a backbone's vectors: the top of `simple_tagger`."""

    def __init__(
        self,
        vocab: Vocabulary,
        input_dim: int | None = None,
        encoder: Annotated[Seq2SeqEncoder | None, After("input_dim")] = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocab, None, _own_encoder(encoder, input_dim), **kwargs)


@Head.register("crf_tagger")
class CrfTaggerHead(TaggingHead, PathTagger):
    """Chooses a sentence's tags together, from a backbone's vectors: the top of `crf_tagger`."""

    def __init__(
        self,
        vocab: Vocabulary,
        input_dim: int | None = None,
        encoder: Annotated[Seq2SeqEncoder | None, After("input_dim")] = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocab, None, _own_encoder(encoder, input_dim), **kwargs)


def _own_encoder(encoder: Seq2SeqEncoder | None, input_dim: int | None) -> Seq2SeqEncoder:
    if encoder is not None:
        return encoder
    if input_dim is None:
        raise ConfigurationError("Give an input_dim, as the backbone does not tell its output size.")
    return PassThroughEncoder(input_dim)
