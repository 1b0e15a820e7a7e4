"""Taggers as the heads of a multitask model."""

from typing import Annotated, Any

from torch import Tensor
from typing_extensions import override

from allentrain.common import After
from allentrain.common.checks import ConfigurationError
from allentrain.data import Vocabulary
from allentrain.models.head import Head
from allentrain.models.model import Outputs
from allentrain.models.util import chained_output_dim
from allentrain.modules import Seq2SeqEncoder
from allentrain.modules.seq2seq_encoders import PassThroughEncoder
from allentrain.tasks.tagging.models import Metadata, PathTagger, SoftmaxTagger, Tagger


class TaggingHead(Head, Tagger):
    """Runs the head's own `encoder`, and then tags."""

    def _add_encoder(self, encoder: Seq2SeqEncoder | None, input_dim: int | None) -> None:
        if encoder is not None:
            self.encoder = encoder
        elif input_dim is not None:
            self.encoder = PassThroughEncoder(input_dim)
        else:
            raise ConfigurationError("Give an input_dim, as the backbone does not tell its output size.")

    @override
    def get_input_dim(self) -> int:
        return self.encoder.get_input_dim()

    def forward(
        self, encoded_text: Tensor, encoded_text_mask: Tensor, tags: Tensor | None = None, metadata: Metadata = None
    ) -> Outputs:
        return self._tag(self.encoder(encoded_text, encoded_text_mask), encoded_text_mask, tags, metadata)


@Head.register("tagger")
class TaggerHead(TaggingHead, SoftmaxTagger):
    """The top of `simple_tagger`."""

    def __init__(
        self,
        vocab: Vocabulary,
        input_dim: int | None = None,
        encoder: Annotated[Seq2SeqEncoder | None, After("input_dim")] = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocab, **kwargs)
        self._add_encoder(encoder, input_dim)
        self._add_projection(self.encoder.get_output_dim())


@Head.register("crf_tagger")
class CrfTaggerHead(TaggingHead, PathTagger):
    """The top of `crf_tagger`."""

    def __init__(
        self,
        vocab: Vocabulary,
        input_dim: int | None = None,
        encoder: Annotated[Seq2SeqEncoder | None, After("input_dim")] = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocab, **kwargs)
        self._add_encoder(encoder, input_dim)
        self._add_projection(chained_output_dim(encoder=self.encoder, feedforward=self._feedforward))
