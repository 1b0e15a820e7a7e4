"""The predictor of bi-encoders."""

import json
from typing import Any

import numpy as np
from typing_extensions import override

from allentrain.common import JsonDict
from allentrain.common.checks import DataError
from allentrain.data import DatasetReader
from allentrain.data.dataset_readers.arguments import USUAL_TEXT_KEYS, present_key
from allentrain.data.formats.json_lines import text_value
from allentrain.models import Model
from allentrain.predictors.predictor import Predictor, with_ids


@Predictor.register("retrieval")
class RetrievalPredictor(Predictor):
    """Ranks an input's `candidates`, or else the predictor's, for its query, and gives the best `top_k`.

    With none to rank, it gives the vector of the query, of the `candidate`, or of both with their score.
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
        queries = self._vectors("query", [query for query, _, _ in requests])
        vectors = self._vectors("candidate", [each for _, one, many in requests for each in (one, *many)])
        results = []
        for query, candidate, candidates in requests:
            own = {"query_vector": queries.get(_key(query)), "candidate_vector": vectors.get(_key(candidate))}
            result: JsonDict = {name: vector.tolist() for name, vector in own.items() if vector is not None}
            if candidates:
                result = self._ranking(own["query_vector"], candidates, vectors)
            elif len(result) == 2:
                result["score"] = float(np.dot(*result.values()))
            results.append(result)
        return with_ids(results, inputs)

    def _request(self, inputs: JsonDict) -> tuple[str | None, Any, list[Any]]:
        query_key = present_key(inputs, self._query_keys)
        candidate = inputs.get(present_key(inputs, self._candidate_keys))
        if candidate is not None and not inputs.keys() & {query_key, "candidates"}:
            return None, candidate, []
        if "candidates" in inputs and not (isinstance(inputs["candidates"], list) and inputs["candidates"]):
            raise DataError("'candidates' must be a list of at least one candidate.")
        if None in (candidates := inputs.get("candidates", self._candidates or [])):
            raise DataError("a candidate cannot be null.")
        return text_value(inputs, [query_key]), candidate, candidates

    def _vectors(self, side: str, values: list[Any]) -> dict[Any, Any]:
        distinct = {_key(value): value for value in values if value is not None}
        instances = [self._dataset_reader.text_to_instance(**{side: value}) for value in distinct.values()]
        outputs = self.predict_batch_instance(instances)
        return {key: np.array(each[f"{side}_vector"]) for key, each in zip(distinct, outputs, strict=True)}

    def _ranking(self, query: Any, candidates: list[Any], vectors: dict[Any, Any]) -> JsonDict:
        scores = np.stack([vectors[_key(each)] for each in candidates]) @ query
        best = np.argsort(-scores, kind="stable")[: self._shown.top_k].tolist()
        return {"ranking": [{"index": i, "candidate": candidates[i], "score": float(scores[i])} for i in best]}


def _key(value: Any) -> Any:
    return value if isinstance(value, str) else (json.dumps(value),)
