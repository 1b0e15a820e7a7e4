"""The predictor of classifiers and regressors."""

from allentrain.predictors.predictor import Predictor


@Predictor.register("text_classifier")
@Predictor.register("textual_entailment")
class TextClassifierPredictor(Predictor):
    """Gives a text's label, labels or value.

    A model of pairs also needs the second text, under its column's name or else under `second_text`.
    """
