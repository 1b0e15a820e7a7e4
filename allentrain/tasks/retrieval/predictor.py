"""The predictor of bi-encoders."""

import json
from typing import Any, NamedTuple

import numpy as np
from typing_extensions import override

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
        query_key = getattr(dataset_reader, "text_key", "query")
        candidate_key = getattr(dataset_reader, "candidate_key", "candidate")
        # Neither side falls back on the key that the other was trained on.
        self._query_keys = [query_key, *(key for key in ("query", *USUAL_TEXT_KEYS) if key != candidate_key)]
        self._candidate_keys = [candidate_key] if query_key == "candidate" else [candidate_key, "candidate"]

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
