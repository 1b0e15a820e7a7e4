"""The predictor of bi-encoders."""

import json
from functools import cached_property
from typing import Any, NamedTuple, override

import numpy as np

from allentrain.common import JsonDict
from allentrain.common.checks import DataError
from allentrain.data import DatasetReader
from allentrain.data.dataset_readers.arguments import USUAL_TEXT_KEYS, present_key
from allentrain.data.formats.json_lines import text_value
from allentrain.models import Model
from allentrain.predictors.predictor import Predictor, with_ids


class _Request(NamedTuple):
    query: str | None
    candidate: Any
    to_rank: list[Any]


@Predictor.register("retrieval")
class RetrievalPredictor(Predictor):
    """Ranks an input's `candidates` for its query.

    With none to rank, it gives the vector of the query, of the `candidate`, or of both with their score.

    Args:
        candidates: The texts, or feature vectors, that are ranked for an input with no `candidates` of its own.
        top_k: Gives only this many of the best candidates.
    """

    def __init__(
        self,
        model: Model,
        dataset_reader: DatasetReader,
        candidates: list[str | list[float]] | None = None,
        top_k: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(model, dataset_reader, top_k=top_k, **kwargs)
        self._candidates = candidates

    @cached_property
    def _query_keys(self) -> list[str]:
        """Neither side falls back on a key that the other was trained on."""
        taken = self._readers_keys("candidate_key", "candidate")
        return self._readers_keys("text_key", "query") + [
            key for key in ("query", *USUAL_TEXT_KEYS) if key not in taken
        ]

    @cached_property
    def _candidate_keys(self) -> list[str]:
        keys = self._readers_keys("candidate_key", "candidate")
        return keys if "candidate" in self._readers_keys("text_key", "query") else [*keys, "candidate"]

    def _readers_keys(self, attribute: str, default: str) -> list[str]:
        readers = filter(None, (self._training_reader, self._dataset_reader))
        return [getattr(reader, attribute, default) for reader in readers]

    @override
    def predict(self, sentence: str) -> JsonDict:
        return self.predict_json(self._json_of_text(sentence))

    @override
    def _json_of_text(self, text: str) -> JsonDict:
        return {self._query_keys[0]: text}

    @override
    def predict_json(self, inputs: JsonDict) -> JsonDict:
        return self.predict_batch_json([inputs])[0]

    @override
    def predict_batch_json(self, inputs: list[JsonDict]) -> list[JsonDict]:
        """Each distinct text or vector is encoded once, however many inputs hold it."""
        requests = list(map(self._request, inputs))
        queries = self._vectors("query", [request.query for request in requests])
        candidates = [value for request in requests for value in (request.candidate, *request.to_rank)]
        vectors = self._vectors("candidate", candidates)
        return with_ids([self._answer(request, queries, vectors) for request in requests], inputs)

    def _answer(self, request: _Request, queries: dict[Any, Any], vectors: dict[Any, Any]) -> JsonDict:
        if request.to_rank:
            return self._ranking(queries[_key(request.query)], request.to_rank, vectors)
        result: JsonDict = {}
        if request.query is not None:
            result["query_vector"] = queries[_key(request.query)].tolist()
        if request.candidate is not None:
            result["candidate_vector"] = vectors[_key(request.candidate)].tolist()
        if request.query is not None and request.candidate is not None:
            result["score"] = float(np.dot(result["query_vector"], result["candidate_vector"]))
        return result

    def _request(self, inputs: JsonDict) -> _Request:
        query_key = present_key(inputs, self._query_keys)
        candidate = inputs.get(present_key(inputs, self._candidate_keys))
        if candidate is not None and not inputs.keys() & {query_key, "candidates"}:
            return _Request(None, candidate, [])
        if "candidates" in inputs and not (isinstance(inputs["candidates"], list) and inputs["candidates"]):
            raise DataError("'candidates' must be a list of at least one candidate.")
        candidates = inputs.get("candidates", self._candidates or [])
        if None in candidates:
            raise DataError("a candidate cannot be null.")
        return _Request(text_value(inputs, [query_key]), candidate, candidates)

    def _vectors(self, side: str, values: list[Any]) -> dict[Any, Any]:
        distinct = {_key(value): value for value in values if value is not None}
        instances = [self._dataset_reader.text_to_instance(**{side: value}) for value in distinct.values()]
        outputs = self.predict_batch_instance(instances)
        return {key: np.array(output[f"{side}_vector"]) for key, output in zip(distinct, outputs, strict=True)}

    def _ranking(self, query: Any, candidates: list[Any], vectors: dict[Any, Any]) -> JsonDict:
        scores = np.stack([vectors[_key(candidate)] for candidate in candidates]) @ query
        best = np.argsort(-scores, kind="stable")[: self._shown.top_k].tolist()
        return {"ranking": [{"index": i, "candidate": candidates[i], "score": float(scores[i])} for i in best]}


def _key(value: Any) -> Any:
    """A list cannot be a key. In a tuple, its JSON cannot be taken for a text."""
    return value if isinstance(value, str) else (json.dumps(value),)
