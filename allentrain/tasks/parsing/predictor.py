"""The predictor of dependency parsers."""

from allentrain.predictors.predictor import Predictor


@Predictor.register("biaffine_dependency_parser")
class DependencyParserPredictor(Predictor):
    """Takes a text, or its `words` as a list. In `predicted_heads`, words count from 1 and 0 is the root."""

    for_task = "parsing"
