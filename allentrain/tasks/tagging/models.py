"""A tag for each token."""

from typing import Annotated, Any, Literal, override

import torch
from torch import Tensor, nn

from allentrain.common import After
from allentrain.common.checks import ConfigurationError, DataError, check_positive
from allentrain.common.config import defaults
from allentrain.common.tag_schemes import OUTSIDE, TagScheme
from allentrain.data import TextFieldTensors, Vocabulary
from allentrain.metrics import CategoricalAccuracy
from allentrain.models.model import Model, Outputs
from allentrain.models.shown import shown
from allentrain.models.util import chained_output_dim, count_labels, weigh_classes, without_padding
from allentrain.modules import ConditionalRandomField, FeedForward, Seq2SeqEncoder, TextFieldEmbedder, TimeDistributed
from allentrain.modules.conditional_random_field import allowed_transitions
from allentrain.modules.weighted_crf import WEIGHT_STRATEGIES
from allentrain.nn import Dropout, InitializerApplicator
from allentrain.nn.host import on_both
from allentrain.nn.unseen_labels import seen_tokens
from allentrain.nn.util import get_text_field_mask, sequence_cross_entropy_with_logits
from allentrain.nn.viterbi import ranked_paths
from allentrain.tasks.tagging.metrics import SpanBasedF1Measure

Metadata = list[dict[str, Any]] | None

_RAW_OUTPUTS = ("logits", "class_probabilities", "mask")


class Tagger(Model):
    """The vocabulary of tags, the metrics and the readable output that all taggers share.

    Args:
        text_field_embedder: Gives each token a vector. It needs an embedder under the name of each of the reader's
            `token_indexers`.
        encoder: Makes each token's vector depend on the rest of its sentence. `pass_through` leaves the vectors as they
            are.
        label_namespace: The part of the vocabulary that holds the tags. It must be the reader's.
        label_encoding: The scheme by which the tags mark spans, such as entities. Leave it out for tags that stand
            alone, such as parts of speech.
        calculate_span_f1: Whether to report the precision, recall and F1 of whole spans. With null, that is done if
            there is a `label_encoding`.
        verbose_metrics: Reports those scores for each label too, and not only overall.
    """

    for_task = "tagging"
    encoder: Seq2SeqEncoder

    def __init__(
        self,
        vocab: Vocabulary,
        label_namespace: str = "labels",
        label_encoding: TagScheme | None = None,
        calculate_span_f1: bool | None = None,
        verbose_metrics: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocab, **kwargs)
        self.label_namespace = label_namespace
        self.label_encoding = label_encoding
        self.num_tags = count_labels(vocab, label_namespace)
        self._verbose_metrics = verbose_metrics
        self.metrics = {"accuracy": CategoricalAccuracy(), "accuracy3": CategoricalAccuracy(top_k=3)}
        scheme = self._scheme_if(calculate_span_f1, "calculate_span_f1")
        self._f1_metric = SpanBasedF1Measure(vocab, label_namespace, label_encoding=scheme) if scheme else None

    def _scheme_if(self, wanted: bool | None, key: str) -> TagScheme | None:
        if wanted and self.label_encoding is None:
            raise ConfigurationError(f'{key} needs a label_encoding, such as "BIO".')
        return None if wanted is False else self.label_encoding

    def _tag(self, vectors: Tensor, mask: Tensor, tags: Tensor | None, metadata: Metadata) -> Outputs:
        """The outputs for these token vectors."""
        raise NotImplementedError

    def _outputs(self, logits: Tensor, mask: Tensor, metadata: Metadata) -> Outputs:
        outputs = {"logits": logits, "mask": mask}
        if metadata is None or "words" not in metadata[0]:
            return outputs
        return {"words": [sentence["words"] for sentence in metadata], **outputs}

    def _padded(self, tags: Tensor, mask: Tensor) -> Tensor:
        """An indexer's `token_min_padding_length` can make the text wider than its tags."""
        margins = (0, mask.size(1) - tags.size(1))
        return on_both(lambda ids: nn.functional.pad(ids, margins), tags)

    def _for_loss(self, tags: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        return (tags, mask) if self.training else seen_tokens(tags, mask)

    @override
    def _scores_unseen_label(self, label: str, namespace: str) -> bool:
        return namespace == self.label_namespace and (self._f1_metric is None or self._f1_metric.can_read(label))

    def _score(self, predicted: Tensor, logits: Tensor, tags: Tensor, mask: Tensor) -> None:
        self.metrics["accuracy"].count(predicted == tags, mask)
        # The decoded tag is the first guess, whatever its logit.
        self.metrics["accuracy3"](logits.detach().scatter(2, predicted.unsqueeze(2), torch.inf), tags, mask)
        if self._f1_metric:
            self._f1_metric.count(predicted, tags, mask)

    def _tag_names(self, ids: list[int]) -> list[str]:
        return list(map(self.vocab.get_index_to_token_vocabulary(self.label_namespace).__getitem__, ids))

    @override
    def make_output_human_readable(self, output_dict: Outputs) -> Outputs:
        mask = output_dict["mask"]
        if not shown().raw_outputs:
            output_dict = {name: value for name, value in output_dict.items() if name not in _RAW_OUTPUTS}
        for name in output_dict.keys() & {"tags", *_RAW_OUTPUTS}:
            output_dict[name] = without_padding(output_dict[name], mask)
        names = [self._tag_names(ids.tolist()) for ids in output_dict.pop("tags")]
        return {"tags": names, **output_dict}

    @override
    def get_metrics(self, reset: bool = False) -> dict[str, float]:
        scores = {name: metric.get_metric(reset) for name, metric in self.metrics.items()}
        spans = self._f1_metric.get_metric(reset) if self._f1_metric else {}
        return scores | {name: spans[name] for name in spans if self._verbose_metrics or name.endswith("-overall")}


class SoftmaxTagger(Tagger):
    """Chooses each token's tag by itself. The loss is the mean over sentences of the mean over tokens."""

    def __init__(
        self,
        vocab: Vocabulary,
        text_field_embedder: TextFieldEmbedder | None,
        encoder: Seq2SeqEncoder,
        /,
        **kwargs: Any,
    ) -> None:
        """A head has no `text_field_embedder`, as its backbone makes the token vectors."""
        super().__init__(vocab, **kwargs)
        self.text_field_embedder: Any = text_field_embedder
        self.encoder = encoder
        size = chained_output_dim(text_field_embedder=text_field_embedder, encoder=encoder)
        self.tag_projection_layer = TimeDistributed(nn.Linear(size, self.num_tags))

    @override
    def _tag(self, vectors: Tensor, mask: Tensor, tags: Tensor | None, metadata: Metadata) -> Outputs:
        logits = self.tag_projection_layer(vectors)
        outputs = self._outputs(logits, mask, metadata)
        outputs |= {"class_probabilities": logits.softmax(-1, dtype=torch.float32), "tags": logits.argmax(-1)}
        if tags is not None:
            tags = self._padded(tags, mask)
            targets, is_scored = self._for_loss(tags, mask)
            outputs["loss"] = sequence_cross_entropy_with_logits(logits, targets, is_scored)
            outputs["loss_weight"] = on_both(lambda is_real: is_real.any(1).sum(), is_scored)
            self._score(outputs["tags"], logits, tags, mask)
        return outputs


class PathTagger(Tagger):
    """Chooses a sentence's tags together, with a conditional random field (CRF). The loss is a sum over sentences.

    Args:
        feedforward: Layers between the encoder and the last layer, which scores each token's tags.
        include_start_end_transitions: Whether the CRF also learns how likely each tag is to start a sentence, and to
            end one.
        constrain_crf_decoding: Whether to predict only sequences that are valid in the `label_encoding`. With null,
            that is done if there is one.
        dropout: The share of the numbers in the encoder's output that training sets to zero.
        top_k: Above 1, a prediction also has that many of the best sequences, with their scores, in `top_k_tags`.
        ignore_loss_on_o_tags: Leaves the tokens whose gold tag is O out of the loss.
        label_weights: How much each tag counts in the loss, in the way that `weight_strategy` says. One that is not
            named has 1.
        weight_strategy: `emission`, the default, multiplies each tag's logits by its weight, and `emission_transition`
            the transitions out of it too. `lannoy` weighs each token's term of the likelihood by its gold tag.
    """

    loss_reduction = "sum"

    def __init__(
        self,
        vocab: Vocabulary,
        text_field_embedder: TextFieldEmbedder | None,
        encoder: Seq2SeqEncoder,
        /,
        *,
        feedforward: Annotated[FeedForward | None, After("encoder", "input_dim")] = None,
        include_start_end_transitions: bool = True,
        constrain_crf_decoding: bool | None = None,
        dropout: float | None = None,
        top_k: int = 1,
        ignore_loss_on_o_tags: bool = False,
        label_weights: dict[str, float] | None = None,
        weight_strategy: Literal["emission", "emission_transition", "lannoy"] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocab, **kwargs)
        check_positive(top_k=top_k)
        self.dropout = Dropout(dropout or 0.0)
        self._feedforward = feedforward
        self.top_k = top_k
        self._ranks_by_logits = defaults.current()["accuracy3_by_logits"]
        constraints = self._constraints(constrain_crf_decoding)
        if weight_strategy and label_weights is None:
            raise ConfigurationError("weight_strategy needs label_weights.")
        weights = weigh_classes(vocab, self.label_namespace, label_weights)
        if weights is None:
            self.crf = ConditionalRandomField(self.num_tags, constraints, include_start_end_transitions)
        else:
            kind = WEIGHT_STRATEGIES[weight_strategy or "emission"]
            self.crf = kind(self.num_tags, weights.tolist(), constraints, include_start_end_transitions)
        # After the CRF: an optimizer's saved state goes by the order of the parameters.
        self.text_field_embedder: Any = text_field_embedder
        self.encoder = encoder
        size = chained_output_dim(text_field_embedder=text_field_embedder, encoder=encoder, feedforward=feedforward)
        self.tag_projection_layer = TimeDistributed(nn.Linear(size, self.num_tags))
        self._unscored_tag = vocab.get_token_index(OUTSIDE, self.label_namespace) if ignore_loss_on_o_tags else None

    def _constraints(self, wanted: bool | None) -> list[tuple[int, int]] | None:
        scheme = self._scheme_if(wanted, "constrain_crf_decoding")
        if scheme is None:
            return None
        try:
            return allowed_transitions(scheme, self.vocab.get_index_to_token_vocabulary(self.label_namespace))
        except DataError as error:
            raise ConfigurationError(f"label_encoding does not suit the data: {error}") from None

    @override
    def _tag(self, vectors: Tensor, mask: Tensor, tags: Tensor | None, metadata: Metadata) -> Outputs:
        vectors = self.dropout(vectors)
        logits = self.tag_projection_layer(vectors if self._feedforward is None else self._feedforward(vectors))
        paths, scores = self.crf.decode(logits, mask, self.top_k)
        outputs = self._outputs(logits, mask, metadata) | {"tags": paths[:, 0]}
        is_learning = self.training and torch.is_grad_enabled()
        if self.top_k > 1 and not is_learning:  # Only a prediction shows them, and listing them waits for a GPU.
            outputs["top_k_tags"] = ranked_paths(paths, scores, mask)
        if tags is not None:
            tags = self._padded(tags, mask)
            targets, is_scored = self._for_loss(tags, mask)
            if self._unscored_tag is not None:
                is_scored = is_scored & (tags != self._unscored_tag)
            outputs["loss"] = -self.crf(logits, targets, is_scored)
            self._score(outputs["tags"], logits if self._ranks_by_logits else torch.zeros_like(logits), tags, mask)
        return outputs

    @override
    def make_output_human_readable(self, output_dict: Outputs) -> Outputs:
        if "top_k_tags" in output_dict:
            output_dict["top_k_tags"] = [
                [{"tags": self._tag_names(ids), "score": score} for ids, score in ranked[: shown().top_k]]
                for ranked in output_dict["top_k_tags"]
            ]
        return super().make_output_human_readable(output_dict)

    @override
    def count_ranked(self) -> int:
        return self.top_k if self.top_k > 1 else 0


@Model.register("simple_tagger")
class SimpleTagger(SoftmaxTagger):
    """Embeds, encodes, and chooses each token's tag by itself."""

    def __init__(
        self,
        vocab: Vocabulary,
        text_field_embedder: TextFieldEmbedder,
        encoder: Annotated[Seq2SeqEncoder, After("text_field_embedder")],
        *,
        initializer: InitializerApplicator | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocab, text_field_embedder, encoder, **kwargs)
        if initializer is not None:
            initializer(self)

    def forward(
        self, tokens: TextFieldTensors, tags: Tensor | None = None, metadata: Metadata = None, **unused_features: Any
    ) -> Outputs:
        mask = get_text_field_mask(tokens)
        return self._tag(self.encoder(self.text_field_embedder(tokens), mask), mask, tags, metadata)


@Model.register("crf_tagger")
class CrfTagger(PathTagger):
    """Embeds, encodes, and chooses a sentence's tags together, with a conditional random field (CRF).

    Args:
        dropout: The share of the numbers in the encoder's input, and in its output, that training sets to zero.
    """

    def __init__(
        self,
        vocab: Vocabulary,
        text_field_embedder: TextFieldEmbedder,
        encoder: Annotated[Seq2SeqEncoder, After("text_field_embedder")],
        *,
        initializer: InitializerApplicator | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocab, text_field_embedder, encoder, **kwargs)
        if initializer is not None:
            initializer(self)

    def forward(
        self, tokens: TextFieldTensors, tags: Tensor | None = None, metadata: Metadata = None, **unused_features: Any
    ) -> Outputs:
        mask = get_text_field_mask(tokens)
        embedded = self.dropout(self.text_field_embedder(tokens))
        return self._tag(self.encoder(embedded, mask), mask, tags, metadata)
