"""A classifier as the head of a multitask model."""

from typing import Annotated, override

from torch import Tensor

from allentrain.common import After
from allentrain.data import Vocabulary
from allentrain.models.head import Head
from allentrain.models.model import Outputs
from allentrain.models.util import ClassWeights
from allentrain.modules import FeedForward, Seq2VecEncoder
from allentrain.tasks.classification.basic_classifier import Classifier


@Head.register("classifier")
class ClassifierHead(Head, Classifier):
    """One label for a text, from a backbone's vectors: the top of `basic_classifier`.

    Args:
        input_dim: The size of the backbone's vectors, for a `seq2vec_encoder` that leaves out its own. The backbone
            usually supplies it.
    """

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
        super().__init__(
            vocab,
            text_field_embedder=None,
            seq2seq_encoder=None,
            seq2vec_encoder=seq2vec_encoder,
            feedforward=feedforward,
            dropout=dropout,
            num_labels=num_labels,
            label_namespace=label_namespace,
            class_weights=class_weights,
            label_smoothing=label_smoothing,
        )

    @override
    def get_input_dim(self) -> int:
        return self._seq2vec_encoder.get_input_dim()

    def forward(self, encoded_text: Tensor, encoded_text_mask: Tensor, label: Tensor | None = None) -> Outputs:
        return self._classify(self._seq2vec_encoder(encoded_text, mask=encoded_text_mask), label)
