"""Ranks candidates for a query by the similarity of their vectors."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Annotated, Any, Literal, override

import torch
from torch import Tensor, nn

from allentrain.common import After, FromParams
from allentrain.common.checks import ConfigurationError, check_dimensions_match, check_positive
from allentrain.data import TextFieldTensors, Vocabulary
from allentrain.models.model import Model, Outputs
from allentrain.models.util import chained_output_dim
from allentrain.modules import FeedForward, Seq2SeqEncoder, Seq2VecEncoder, TextFieldEmbedder
from allentrain.nn import Dropout, InitializerApplicator
from allentrain.nn.util import get_text_field_mask
from allentrain.tasks.retrieval.metrics import Ranking


class Tower(nn.Module, FromParams):
    """One vector for a text, by the steps of `basic_classifier`. With a `feedforward` alone, for a feature vector.

    Args:
        text_field_embedder: Gives each token a vector. It needs an embedder under the name of each of the reader's
            `token_indexers`.
        seq2seq_encoder: Makes each token's vector depend on its neighbours, before they are pooled.
        seq2vec_encoder: Turns the vectors of a text's tokens into one vector.
        feedforward: Layers that turn the pooled vector, or a feature vector, into the one that is compared.
        dropout: The share of the pooled or feature vector's numbers that training sets to zero.
    """

    def __init__(
        self,
        text_field_embedder: TextFieldEmbedder | None = None,
        seq2seq_encoder: Annotated[Seq2SeqEncoder | None, After("text_field_embedder")] = None,
        seq2vec_encoder: Annotated[Seq2VecEncoder | None, After("seq2seq_encoder", "text_field_embedder")] = None,
        feedforward: Annotated[FeedForward | None, After("seq2vec_encoder")] = None,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.reads_text = text_field_embedder is not None and seq2vec_encoder is not None
        reads_vectors = feedforward is not None and not (text_field_embedder or seq2seq_encoder or seq2vec_encoder)
        if not self.reads_text and not reads_vectors:
            raise ConfigurationError(
                "Give a text_field_embedder and a seq2vec_encoder for text, or only a feedforward for feature vectors."
            )
        self.text_field_embedder: Any = text_field_embedder
        self.seq2seq_encoder = seq2seq_encoder
        self.seq2vec_encoder: Any = seq2vec_encoder
        self.dropout = Dropout(dropout)
        self.feedforward: Any = feedforward
        self.output_dim = chained_output_dim(
            text_field_embedder=text_field_embedder,
            seq2seq_encoder=seq2seq_encoder,
            seq2vec_encoder=seq2vec_encoder,
            feedforward=feedforward,
        )

    def forward(self, inputs: Any) -> Tensor:
        if isinstance(inputs, Tensor) == self.reads_text:
            given, wanted = ("feature vectors", "text") if self.reads_text else ("text", "feature vectors")
            raise ConfigurationError(f"The reader gives {given} to an encoder of {wanted}. See candidate_encoder.")
        if self.reads_text:
            mask = get_text_field_mask(inputs)
            encoded = self.text_field_embedder(inputs)
            if self.seq2seq_encoder is not None:
                encoded = self.seq2seq_encoder(encoded, mask=mask)
            inputs = self.seq2vec_encoder(encoded, mask=mask)
        else:
            check_dimensions_match(inputs.size(1), self.feedforward.get_input_dim(), "candidate_dim", "input_dim")
        vectors = self.dropout(inputs)
        return vectors if self.feedforward is None else self.feedforward(vectors)


@Model.register("bi_encoder")
class BiEncoder(Model):
    """Ranks candidates for a query by the similarity of their vectors. Train it with the `retrieval` data loader.

    The loss is the cross entropy of the right candidate against the `negatives`.

    Args:
        query_encoder: Turns a query into a vector.
        candidate_encoder: Turns a candidate into a vector of the same size. Without one, `query_encoder` serves both
            sides.
        similarity: A score is the dot product of two vectors. With `cosine`, each is first scaled to a length of 1.
        temperature: The loss divides the scores by this, so a lower one sharpens it. With null, it is 0.1 for `cosine`
            and 1 for `dot`.
        recall_at: For each k of these, `recall@k` is the share of queries whose right candidate is among the best k.
    """

    for_task = "retrieval"

    def __init__(
        self,
        vocab: Vocabulary,
        query_encoder: Tower,
        candidate_encoder: Tower | None = None,
        similarity: Literal["cosine", "dot"] = "cosine",
        temperature: float | None = None,
        recall_at: Sequence[int] = (1, 5, 10),
        initializer: InitializerApplicator | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocab, **kwargs)
        check_positive(temperature=temperature)
        sizes = query_encoder.output_dim, (candidate_encoder or query_encoder).output_dim
        check_dimensions_match(*sizes, "query_encoder's output size", "candidate_encoder's output size")
        self.query_encoder = query_encoder
        self.candidate_encoder = candidate_encoder
        self._normalizes = similarity == "cosine"
        self._temperature = temperature or (0.1 if self._normalizes else 1.0)
        self._ranking = Ranking(recall_at)
        if initializer is not None:
            initializer(self)

    def forward(
        self,
        query: TextFieldTensors | None = None,
        candidate: TextFieldTensors | Tensor | None = None,
        label: Tensor | None = None,
        negatives: Tensor | None = None,
    ) -> Outputs:
        """With a `label`, each query meets all the candidates. Without, only the one in its own row."""
        outputs: Outputs = {}
        if query is not None:
            outputs["query_vector"] = self._encode(self.query_encoder, query)
        if candidate is not None:
            outputs["candidate_vector"] = self._encode(self.candidate_encoder or self.query_encoder, candidate)
        if label is not None and negatives is not None:
            return self._ranked(outputs["query_vector"], outputs["candidate_vector"], label, negatives)
        if self.training:
            raise ConfigurationError("The batch has no negatives. Set data_loader.type to retrieval.")
        if query is not None and candidate is not None:
            outputs["score"] = (outputs["query_vector"] * outputs["candidate_vector"]).sum(-1)
        return outputs

    def _encode(self, tower: Tower, inputs: Any) -> Tensor:
        vectors = tower(inputs).float()
        return nn.functional.normalize(vectors, dim=-1) if self._normalizes else vectors

    def _ranked(self, queries: Tensor, candidates: Tensor, label: Tensor, negatives: Tensor) -> Outputs:
        kind = queries.device.type
        # Half precision has too few values: close scores would tie.
        with torch.autocast(kind, enabled=False) if torch.amp.is_autocast_available(kind) else nullcontext():
            scores = queries @ candidates.T
        self._ranking(scores, label, negatives)
        right = label.unsqueeze(1)
        logits = (scores / self._temperature).masked_fill(~negatives.scatter(1, right, True), -torch.inf)
        return {"loss": nn.functional.cross_entropy(logits, label), "score": scores.gather(1, right).squeeze(1)}

    @override
    def count_ranked(self) -> int:
        """Its predictor ranks the candidates, each of which has one score."""
        return 1

    @override
    def get_metrics(self, reset: bool = False) -> dict[str, float]:
        return self._ranking.get_metric(reset)
