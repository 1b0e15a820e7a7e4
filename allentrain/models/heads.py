"""The parts of a multitask model that belong to one task each."""

from typing import Annotated, Any

from torch import Tensor
from typing_extensions import override

from allentrain.common import After
from allentrain.common.checks import ConfigurationError
from allentrain.data import Vocabulary
from allentrain.models.basic_classifier import Classifier
from allentrain.models.model import Model, Outputs
from allentrain.models.taggers import Metadata, PathTagger, SoftmaxTagger, Tagger
from allentrain.models.util import ClassWeights, chained_output_dim
from allentrain.modules import FeedForward, Seq2SeqEncoder, Seq2VecEncoder
from allentrain.modules.seq2seq_encoders import PassThroughEncoder


class Head(Model):
    """A model whose `forward` takes a backbone's outputs, and a batch's fields, by name.

    If its constructor has an `input_dim` or a `label_namespace` that the config leaves out, the multitask model
    supplies the size of `encoded_text` and the head's own namespace.
    """

    def get_input_dim(self) -> int | None:
        """The size that it needs of `encoded_text`'s vectors, if that is to be checked."""
        return None


@Head.register("classifier")
class ClassifierHead(Head, Classifier):
    """The top of `basic_classifier`. `input_dim` is not needed, as every encoder knows its sizes."""

    def __init__(
        self,
        vocab: Vocabulary,
        seq2vec_encoder: Annotated[Seq2VecEncoder, After("input_dim")],
        feedforward: Annotated[FeedForward | None, After("seq2vec_encoder")] = None,
        input_dim: int | None = None,
        dropout: float | None = None,
        num_labels: int | None = None,
        label_namespace: str = "labels",
        class_weights: ClassWeights = None,
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(vocab)
        self._add_layers(
            {}, seq2vec_encoder, feedforward, dropout, num_labels, label_namespace, class_weights, label_smoothing
        )

    @override
    def get_input_dim(self) -> int:
        return self._seq2vec_encoder.get_input_dim()

    def forward(self, encoded_text: Tensor, encoded_text_mask: Tensor, label: Tensor | None = None) -> Outputs:
        return self._classify(self._seq2vec_encoder(encoded_text, mask=encoded_text_mask), label)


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
