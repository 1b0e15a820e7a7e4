"""Classifiers that align the words of two texts before they compare them."""

from typing import Annotated, Any, override

import torch
from torch import Tensor, nn

from allentrain.common import After
from allentrain.common.checks import check_dimensions_match
from allentrain.data import TextFieldTensors, Vocabulary
from allentrain.metrics import CategoricalAccuracy
from allentrain.models.model import Model, Outputs
from allentrain.models.util import chained_output_dim, count_labels, name_probabilities, raw_if_shown
from allentrain.modules import (
    FeedForward,
    InputVariationalDropout,
    MatrixAttention,
    Seq2SeqEncoder,
    TextFieldEmbedder,
    TimeDistributed,
)
from allentrain.nn import Dropout, InitializerApplicator
from allentrain.nn.unseen_labels import count_seen, cross_entropy_of_seen
from allentrain.nn.util import get_text_field_mask, masked_max, masked_mean, masked_softmax


class PairClassifier(Model):
    """A subclass scores the labels from the embedded premise and hypothesis.

    Args:
        text_field_embedder: Gives each token of both texts a vector. It needs an embedder under the name of each of the
            reader's `token_indexers`.
        matrix_attention: Scores how well each word of the premise matches each word of the hypothesis.
    """

    for_task = "pairs"

    def __init__(
        self,
        vocab: Vocabulary,
        text_field_embedder: TextFieldEmbedder,
        matrix_attention: MatrixAttention,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocab, **kwargs)
        self._text_field_embedder = text_field_embedder
        self._matrix_attention = matrix_attention
        self._accuracy = CategoricalAccuracy()

    def _logits(self, texts: list[Tensor], masks: list[Tensor]) -> Tensor:
        raise NotImplementedError

    def _aligned(self, keys: list[Tensor], texts: list[Tensor], masks: list[Tensor]) -> list[Tensor]:
        """For each word of each text, the mean of the other text's words by their attention."""
        scores = self._matrix_attention(*keys)
        return [masked_softmax(scores, masks[1]) @ texts[1], masked_softmax(scores.mT, masks[0]) @ texts[0]]

    def forward(
        self, premise: TextFieldTensors, hypothesis: TextFieldTensors, label: Tensor | None = None, metadata: Any = None
    ) -> Outputs:
        texts = [premise, hypothesis]
        logits = self._logits(list(map(self._text_field_embedder, texts)), list(map(get_text_field_mask, texts)))
        outputs = {"label_logits": logits, "label_probs": logits.softmax(-1, dtype=torch.float32)}
        if label is not None:
            if self.training:
                outputs["loss"] = nn.functional.cross_entropy(logits, label)
            else:
                outputs |= {"loss": cross_entropy_of_seen(logits, label), "loss_weight": count_seen(label)}
            self._accuracy(logits, label)
        return outputs

    @override
    def _scores_unseen_label(self, label: str, namespace: str) -> bool:
        return namespace == "labels"

    @override
    def make_output_human_readable(self, output_dict: Outputs) -> Outputs:
        names = self.vocab.get_index_to_token_vocabulary("labels")
        return {**name_probabilities(output_dict["label_probs"], names), **raw_if_shown(output_dict)}

    @override
    def count_ranked(self) -> int:
        return count_labels(self.vocab, "labels")

    @override
    def get_metrics(self, reset: bool = False) -> dict[str, float]:
        return {"accuracy": self._accuracy.get_metric(reset)}


@Model.register("decomposable_attention")
class DecomposableAttention(PairClassifier):
    """Labels a pair of texts by aligning their words, and comparing each word with its match (Parikh et al. 2016).

    Args:
        attend_feedforward: Turns each word's vector into the one by which it is matched.
        compare_feedforward: Reads each word's vector, joined to the mean of the other text's words that match it.
        aggregate_feedforward: Scores the labels from the two texts' summed comparisons. Its last layer must have one
            output for each label.
        premise_encoder: Makes the vectors of the premise's words depend on their neighbours, before they are matched.
        hypothesis_encoder: The same, for the hypothesis. Without one, `premise_encoder` serves both.
    """

    def __init__(
        self,
        vocab: Vocabulary,
        text_field_embedder: TextFieldEmbedder,
        attend_feedforward: Annotated[FeedForward, After("premise_encoder", "text_field_embedder")],
        matrix_attention: MatrixAttention,
        compare_feedforward: Annotated[
            FeedForward, After("premise_encoder", "text_field_embedder", combine=lambda size, *_: 2 * size)
        ],
        aggregate_feedforward: Annotated[FeedForward, After("compare_feedforward", combine=lambda size: 2 * size)],
        premise_encoder: Annotated[Seq2SeqEncoder | None, After("text_field_embedder")] = None,
        hypothesis_encoder: Annotated[Seq2SeqEncoder | None, After("text_field_embedder")] = None,
        initializer: InitializerApplicator | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocab, text_field_embedder, matrix_attention, **kwargs)
        chained_output_dim(
            text_field_embedder=text_field_embedder,
            premise_encoder=premise_encoder,
            attend_feedforward=attend_feedforward,
        )
        self._attend_feedforward = TimeDistributed(attend_feedforward)
        self._compare_feedforward = TimeDistributed(compare_feedforward)
        self._aggregate_feedforward = aggregate_feedforward
        self._premise_encoder = premise_encoder
        self._hypothesis_encoder = hypothesis_encoder or premise_encoder
        _check_scores_each_label(vocab, aggregate_feedforward, "aggregate_feedforward")
        if initializer is not None:
            initializer(self)

    @override
    def _logits(self, texts: list[Tensor], masks: list[Tensor]) -> Tensor:
        sides = zip((self._premise_encoder, self._hypothesis_encoder), texts, masks, strict=True)
        texts = [text if encoder is None else encoder(text, mask) for encoder, text, mask in sides]
        aligned = self._aligned(list(map(self._attend_feedforward, texts)), texts, masks)
        sums = [
            (self._compare_feedforward(torch.cat([text, other], dim=2)) * mask.unsqueeze(2)).sum(1)
            for text, other, mask in zip(texts, aligned, masks, strict=True)
        ]
        return self._aggregate_feedforward(torch.cat(sums, dim=1))


@Model.register("esim")
class ESIM(PairClassifier):
    """Labels a pair of texts by encoding them, aligning their words, and encoding the comparisons (Chen et al. 2017).

    Args:
        encoder: Encodes each of the texts before their words are matched.
        projection_feedforward: Reads each word's vector, its match, their difference and their product: four times the
            encoder's output.
        inference_encoder: Encodes each text's sequence of comparisons.
        output_feedforward: Reads the mean and the maximum of both those encodings: four times `inference_encoder`'s
            output.
        output_logit: Scores the labels. Its last layer must have one output for each.
        dropout: The share of numbers that training sets to zero before each encoder, and before `output_feedforward`.
    """

    def __init__(
        self,
        vocab: Vocabulary,
        text_field_embedder: TextFieldEmbedder,
        encoder: Annotated[Seq2SeqEncoder, After("text_field_embedder")],
        matrix_attention: MatrixAttention,
        projection_feedforward: Annotated[FeedForward, After("encoder", combine=lambda size: 4 * size)],
        inference_encoder: Annotated[Seq2SeqEncoder, After("projection_feedforward")],
        output_feedforward: Annotated[FeedForward, After("inference_encoder", combine=lambda size: 4 * size)],
        output_logit: Annotated[FeedForward, After("output_feedforward")],
        dropout: float = 0.5,
        initializer: InitializerApplicator | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocab, text_field_embedder, matrix_attention, **kwargs)
        size = chained_output_dim(text_field_embedder=text_field_embedder, encoder=encoder)
        check_dimensions_match(
            projection_feedforward.get_input_dim(),
            4 * size,
            "projection_feedforward's input size",
            "4 times encoder's output size",
        )
        chained_output_dim(projection_feedforward=projection_feedforward, inference_encoder=inference_encoder)
        self._encoder = encoder
        self._projection_feedforward = projection_feedforward
        self._inference_encoder = inference_encoder
        self._output_feedforward = output_feedforward
        self._output_logit = output_logit
        self.dropout = Dropout(dropout)
        self.rnn_input_dropout = InputVariationalDropout(dropout)
        chained_output_dim(output_feedforward=output_feedforward, output_logit=output_logit)
        _check_scores_each_label(vocab, output_logit, "output_logit")
        if initializer is not None:
            initializer(self)

    @override
    def _logits(self, texts: list[Tensor], masks: list[Tensor]) -> Tensor:
        texts = [self._encoder(self.rnn_input_dropout(text), mask) for text, mask in zip(texts, masks, strict=True)]
        pooled = []
        for text, other, mask in zip(texts, self._aligned(texts, texts, masks), masks, strict=True):
            compared = self._projection_feedforward(torch.cat([text, other, text - other, text * other], dim=2))
            vectors = self._inference_encoder(self.rnn_input_dropout(compared), mask)
            real = mask.unsqueeze(2)
            pooled += [masked_mean(vectors, real, 1), masked_max(vectors, real, 1) * real.any(1)]
        return self._output_logit(self._output_feedforward(self.dropout(torch.cat(pooled, dim=1))))


def _check_scores_each_label(vocab: Vocabulary, last: FeedForward, key: str) -> None:
    labels = count_labels(vocab, "labels")
    check_dimensions_match(last.get_output_dim(), labels, f"{key}'s output size", "the number of labels")
