from allentrain.predictors import Predictor


@Predictor.register("spelling")
class SpellingPredictor(Predictor):
    """Adds the `spelling` that the model chose."""

    def predict_instance(self, instance):
        prediction = super().predict_instance(instance)
        return prediction | {"spelling": "".join(instance[prediction["choice"]].words)}
