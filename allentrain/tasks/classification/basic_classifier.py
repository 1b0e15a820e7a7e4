"""One label for a text."""

from contextlib import suppress
from typing import Annotated, Any, override

import torch
from torch import Tensor, nn

from allentrain.common import After
from allentrain.common.checks import ConfigurationError, DataError, check_positive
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
from allentrain.nn.containers import map_tensors
from allentrain.nn.fast_paths import may_stand_in, runs_on_host
from allentrain.nn.host import host_copy, on_host
from allentrain.nn.unseen_labels import count_seen, cross_entropy_of_seen, is_seen
from allentrain.nn.util import get_text_field_mask, get_token_ids_from_text_field_tensors

_IN_FINE_TUNING = (
    "An archive keeps the num_labels that it was trained with: "
    "to fine-tune it, leave out the rows with new labels, or train it again with room for them."
)


class Classifier(Model):
    """Pools token vectors, applies dropout and an optional feed-forward network, and scores labels.

    Args:
        seq2vec_encoder: Turns the vectors of a text's tokens into one vector.
        feedforward: Layers between that vector and the last layer, which scores the labels.
        dropout: The share of that vector's numbers that training sets to zero.
        num_labels: How many labels it scores, in place of their number in the vocabulary. It is needed only if the
            reader gives ids, with `skip_label_indexing`.
        label_namespace: The part of the vocabulary that holds the labels. It must be the reader's.
        class_weights: What each label's loss is multiplied by; one that is not named has 1. `balanced` weighs each by
            how rare it is in the training data.
        label_smoothing: The share of each target that is spread evenly over all the labels, which makes the model less
            sure of itself.
    """

    for_task = "classification"
    _class_weights: Tensor | None

    def __init__(
        self,
        vocab: Vocabulary,
        text_field_embedder: TextFieldEmbedder | None,
        seq2seq_encoder: Seq2SeqEncoder | None,
        seq2vec_encoder: Seq2VecEncoder,
        feedforward: FeedForward | None,
        *,
        dropout: float | None,
        num_labels: int | None,
        label_namespace: str,
        class_weights: ClassWeights,
        label_smoothing: float,
        **kwargs: Any,
    ) -> None:
        """A head has no `text_field_embedder`, as its backbone makes the token vectors."""
        super().__init__(vocab, **kwargs)
        self._text_field_embedder: Any = text_field_embedder
        self._seq2seq_encoder = seq2seq_encoder
        self._seq2vec_encoder = seq2vec_encoder
        self._feedforward = feedforward
        self._dropout = Dropout(dropout) if dropout else None
        self.label_namespace = label_namespace
        check_positive(num_labels=num_labels or None)
        self._num_labels = num_labels or count_labels(self.vocab, label_namespace)
        self._has_fixed_size = bool(num_labels)
        size = chained_output_dim(
            text_field_embedder=text_field_embedder,
            seq2seq_encoder=seq2seq_encoder,
            seq2vec_encoder=seq2vec_encoder,
            feedforward=feedforward,
        )
        self._classification_layer = nn.Linear(size, self._num_labels)
        self._accuracy = CategoricalAccuracy()
        if not 0 <= label_smoothing < 1:
            raise ConfigurationError(f"label_smoothing must be from 0 to below 1, not {label_smoothing}.")
        self._label_smoothing = label_smoothing
        weights = weigh_classes(vocab, label_namespace, class_weights)
        if weights is not None and len(weights) != self._num_labels:
            raise ConfigurationError(
                f"class_weights are for the vocabulary's {len(weights)} labels, but num_labels is {num_labels}. "
                f"Leave one of them out.\n{_IN_FINE_TUNING}"
            )
        self.register_buffer("_class_weights", weights, persistent=False)
        self._weights_on_host: Any = weights

    def _classify(self, vectors: Tensor, label: Tensor | None) -> Outputs:
        return self._judge(self._score(vectors), label)

    def _score(self, vectors: Tensor) -> Tensor:
        if self._dropout is not None:
            vectors = self._dropout(vectors)
        if self._feedforward is not None:
            vectors = self._feedforward(vectors)
        return self._classification_layer(vectors)

    def _judge(self, logits: Tensor, label: Tensor | None) -> Outputs:
        outputs = {"logits": logits, "probs": logits.softmax(-1, dtype=torch.float32)}
        if label is None:
            return outputs
        if label.dim() != 1 or label.is_floating_point():
            raise ConfigurationError("This model takes one label. Use a multi_label_classifier, or a regressor.")
        self._check_room_for(label)
        weights = self._class_weights
        cross_entropy: Any = nn.functional.cross_entropy if self.training else cross_entropy_of_seen
        outputs["loss"] = cross_entropy(logits, label, weights, label_smoothing=self._label_smoothing)
        if weights is not None:
            ids = on_host(label)
            outputs["loss_weight"] = self._weights_on_host[ids[is_seen(ids)]].sum()
        elif not self.training:
            outputs["loss_weight"] = count_seen(label)
        self._accuracy(logits, label)
        return outputs

    @override
    def _scores_unseen_label(self, label: str, namespace: str) -> bool:
        return namespace == self.label_namespace

    def _check_room_for(self, label: Tensor) -> None:
        """Not done when it is built, so that an archive whose vocabulary has labels to spare still opens."""
        if self._has_fixed_size and self.training and self._count_named_labels() > self._num_labels:
            raise self._size_error(self._count_named_labels())
        if not may_stand_in():
            return
        # To wait for a GPU is worth it only where the vocabulary did not set the size.
        ids = on_host(label) if self._has_fixed_size else host_copy(label)
        largest = 0 if ids is None or not len(ids) else int(ids.max())
        if largest < self._num_labels:
            return
        if largest < self._count_named_labels():
            raise self._size_error(self._count_named_labels())
        raise DataError(
            f"a label has the id {largest}, but the model has only the ids 0 to {self._num_labels - 1}. "
            f"Correct the label, or set num_labels to at least {largest + 1}.\n{_IN_FINE_TUNING}"
        )

    def _count_named_labels(self) -> int:
        is_known = self.label_namespace in self.vocab.get_namespaces()
        return self.vocab.get_vocab_size(self.label_namespace) if is_known else 0

    def _size_error(self, count: int) -> ConfigurationError:
        return ConfigurationError(
            f"num_labels is {self._num_labels}, but there are {count} labels in {self.label_namespace!r}. "
            f"Leave num_labels out, and the model takes their number.\n{_IN_FINE_TUNING}"
        )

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
    """Embeds, optionally encodes, pools, applies dropout and an optional feed-forward network, and scores labels.

    Args:
        text_field_embedder: Gives each token a vector. It needs an embedder under the name of each of the reader's
            `token_indexers`.
        seq2seq_encoder: Makes each token's vector depend on its neighbours, before they are pooled.
        namespace: The part of the vocabulary in which raw outputs look up the input's `tokens`.
    """

    is_replayable = True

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
        super().__init__(
            vocab,
            text_field_embedder,
            seq2seq_encoder,
            seq2vec_encoder,
            feedforward,
            dropout=dropout,
            num_labels=num_labels,
            label_namespace=label_namespace,
            class_weights=class_weights,
            label_smoothing=label_smoothing,
            **kwargs,
        )
        self._namespace = namespace
        if initializer is not None:
            initializer(self)

    def forward(self, tokens: TextFieldTensors, label: Tensor | None = None, metadata: Any = None) -> Outputs:
        mask = get_text_field_mask(tokens)
        logits = self._logits(tokens, mask) if runs_on_host(mask) else self._logits_on_device(tokens, mask)
        outputs = self._judge(logits, label) | {"mask": mask}
        with suppress(ValueError):  # A model of characters alone has no token ids.
            ids = get_token_ids_from_text_field_tensors(tokens)
            if ids.shape == mask.shape:  # Not pieces of words.
                outputs["token_ids"] = ids
        return outputs

    def _logits_on_device(self, tokens: TextFieldTensors, mask: Tensor) -> Tensor:
        """As one graph, if every part allows that."""
        from allentrain.nn.replay import is_replayable, padded_to_buckets, replayed  # The CPU needs none of it.

        if not is_replayable(self):
            return self._logits(tokens, mask)
        self._text_field_embedder.check_ids(tokens)
        return replayed(self, BasicClassifier._logits, map_tensors(tokens, padded_to_buckets))[: len(mask)]

    def _logits(self, tokens: TextFieldTensors, mask: Tensor | None = None) -> Tensor:
        if mask is None:
            mask = get_text_field_mask(tokens)
        if self._seq2seq_encoder is None:
            return self._score(self._text_field_embedder.pooled(tokens, self._seq2vec_encoder, mask))
        encoded = self._seq2seq_encoder(self._text_field_embedder(tokens), mask=mask)
        return self._score(self._seq2vec_encoder(encoded, mask=mask))

    @override
    def make_output_human_readable(self, output_dict: Outputs) -> Outputs:
        if not shown().raw_outputs:
            return super().make_output_human_readable(output_dict)
        mask = output_dict.pop("mask", None)
        if mask is not None and "token_ids" in output_dict:
            output_dict["token_ids"] = without_padding(output_dict["token_ids"], mask)
            if self._namespace in self.vocab.get_namespaces():
                output_dict["tokens"] = list(map(self._words_of, output_dict["token_ids"]))
        return super().make_output_human_readable(output_dict)

    def _words_of(self, ids: Any) -> list[str]:
        words = self.vocab.get_index_to_token_vocabulary(self._namespace)
        return [words.get(token_id, str(token_id)) for token_id in ids.tolist()]
