"""One label for a text."""

from contextlib import suppress
from typing import Annotated, Any

import torch
from torch import Tensor, nn
from typing_extensions import override

from allentrain.common import After
from allentrain.common.checks import ConfigurationError
from allentrain.data import TextFieldTensors, Vocabulary
from allentrain.metrics import CategoricalAccuracy
from allentrain.models.model import Model, Outputs
from allentrain.models.shown import shown
from allentrain.models.util import (
    ClassWeights,
    chained_output_dim,
    count_labels,
    name_probabilities,
    raw_if_shown,
    weigh_classes,
    without_padding,
)
from allentrain.modules import FeedForward, Seq2SeqEncoder, Seq2VecEncoder, TextFieldEmbedder
from allentrain.nn import Dropout, InitializerApplicator
from allentrain.nn.util import get_text_field_mask, get_token_ids_from_text_field_tensors


class Classifier(Model):
    """Pools token vectors, applies dropout and an optional feed-forward network, and scores labels."""

    for_task = "classification"
    _class_weights: Tensor | None

    def _add_layers(
        self,
        before: dict[str, Any],
        seq2vec_encoder: Seq2VecEncoder,
        feedforward: FeedForward | None,
        dropout: float | None,
        num_labels: int | None,
        label_namespace: str,
        class_weights: ClassWeights = None,
        label_smoothing: float = 0.0,
    ) -> None:
        """`before` names the modules that make the token vectors, in order."""
        self._seq2vec_encoder = seq2vec_encoder
        self._feedforward = feedforward
        self._dropout = Dropout(dropout) if dropout else None
        self.label_namespace = label_namespace
        self._num_labels = num_labels or count_labels(self.vocab, label_namespace)
        size = chained_output_dim(**before, seq2vec_encoder=seq2vec_encoder, feedforward=feedforward)
        self._classification_layer = nn.Linear(size, self._num_labels)
        self._accuracy = CategoricalAccuracy()
        if not 0 <= label_smoothing < 1:
            raise ConfigurationError(f"label_smoothing must be from 0 to below 1, not {label_smoothing}.")
        self._label_smoothing = label_smoothing
        self.register_buffer("_class_weights", weigh_classes(self.vocab, label_namespace, class_weights), False)

    def _classify(self, vectors: Tensor, label: Tensor | None) -> Outputs:
        if self._dropout is not None:
            vectors = self._dropout(vectors)
        if self._feedforward is not None:
            vectors = self._feedforward(vectors)
        return self._judge(self._classification_layer(vectors), label)

    def _judge(self, logits: Tensor, label: Tensor | None) -> Outputs:
        outputs = {"logits": logits, "probs": logits.softmax(-1, dtype=torch.float32)}
        if label is None:
            return outputs
        if label.dim() != 1 or label.is_floating_point():
            raise ConfigurationError("This model takes one label. Use a multi_label_classifier, or a regressor.")
        weights = self._class_weights
        outputs["loss"] = nn.functional.cross_entropy(logits, label, weights, label_smoothing=self._label_smoothing)
        if weights is not None:
            outputs["loss_weight"] = weights[label].sum()
        self._accuracy(logits, label)
        return outputs

    @override
    def make_output_human_readable(self, output_dict: Outputs) -> Outputs:
        names = self.vocab.get_index_to_token_vocabulary(self.label_namespace)
        return {**name_probabilities(output_dict["probs"], names), **raw_if_shown(output_dict)}

    @override
    def count_ranked(self) -> int:
        return self._num_labels

    @override
    def get_metrics(self, reset: bool = False) -> dict[str, float]:
        return {"accuracy": self._accuracy.get_metric(reset)}


@Model.register("basic_classifier")
class BasicClassifier(Classifier):
    """Embeds, optionally encodes, pools, applies dropout and an optional feed-forward network, and scores labels."""

    def __init__(
        self,
        vocab: Vocabulary,
        text_field_embedder: TextFieldEmbedder,
        seq2vec_encoder: Annotated[Seq2VecEncoder, After("seq2seq_encoder", "text_field_embedder")],
        seq2seq_encoder: Annotated[Seq2SeqEncoder | None, After("text_field_embedder")] = None,
        feedforward: Annotated[FeedForward | None, After("seq2vec_encoder")] = None,
        dropout: float | None = None,
        num_labels: int | None = None,
        label_namespace: str = "labels",
        namespace: str = "tokens",
        initializer: InitializerApplicator | None = None,
        class_weights: ClassWeights = None,
        label_smoothing: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocab, **kwargs)
        self._text_field_embedder = text_field_embedder
        self._seq2seq_encoder = seq2seq_encoder
        self._namespace = namespace
        before = {"text_field_embedder": text_field_embedder, "seq2seq_encoder": seq2seq_encoder}
        self._add_layers(
            before, seq2vec_encoder, feedforward, dropout, num_labels, label_namespace, class_weights, label_smoothing
        )
        if initializer is not None:
            initializer(self)

    def forward(self, tokens: TextFieldTensors, label: Tensor | None = None, metadata: Any = None) -> Outputs:
        mask = get_text_field_mask(tokens)
        if self._seq2seq_encoder is None:
            pooled = self._text_field_embedder.pooled(tokens, self._seq2vec_encoder, mask)
        else:
            pooled = self._seq2vec_encoder(
                self._seq2seq_encoder(self._text_field_embedder(tokens), mask=mask), mask=mask
            )
        outputs = self._classify(pooled, label) | {"mask": mask}
        with suppress(ValueError):  # A model of characters alone has no token ids.
            if (ids := get_token_ids_from_text_field_tensors(tokens)).shape == mask.shape:  # Not pieces of words.
                outputs["token_ids"] = ids
        return outputs

    @override
    def make_output_human_readable(self, output_dict: Outputs) -> Outputs:
        if not shown().raw_outputs:
            return super().make_output_human_readable(output_dict)
        mask = output_dict.pop("mask", None)
        if mask is not None and "token_ids" in output_dict:
            output_dict["token_ids"] = without_padding(output_dict["token_ids"], mask)
        if mask is not None and "token_ids" in output_dict and self._namespace in self.vocab.get_namespaces():
            words = self.vocab.get_index_to_token_vocabulary(self._namespace)
            output_dict["tokens"] = [
                [words.get(each, str(each)) for each in ids.tolist()] for ids in output_dict["token_ids"]
            ]
        return super().make_output_human_readable(output_dict)
