"""The predictor of models that write one text for another."""

from allentrain.predictors.predictor import Predictor


@Predictor.register("seq2seq")
class Seq2SeqPredictor(Predictor):
    """Takes the text under `source`, `text` or `sentence`."""
