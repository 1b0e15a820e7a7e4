"""The predictor of answers."""

from allentrain.common import JsonDict
from allentrain.predictors.predictor import Predictor


@Predictor.register("transformer_qa")
class TransformerQAPredictor(Predictor):
    """Takes a `question` and its `context`. The answer is `best_span_str`, which `start` and `end` slice from that."""

    def predict(self, question: str, passage: str) -> JsonDict:  # type: ignore[override]
        return self.predict_json({"question": question, "context": passage})
