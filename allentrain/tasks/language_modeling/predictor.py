"""The predictor of language models."""

from threading import Lock
from typing import Annotated, Any, override

import torch

from allentrain.common import JsonDict, Lazy, Params, Supplies
from allentrain.common.util import derive_seed
from allentrain.data import DatasetReader, Instance
from allentrain.models.generation import until_end
from allentrain.nn.beam_search import BeamSearch
from allentrain.nn.randomness import seeded
from allentrain.predictors.predictor import Predictor
from allentrain.tasks.language_modeling.models import CausalModel

_SAMPLING = Params({"beam_size": 1, "max_steps": 100, "sampler": {"type": "top-p", "p": 0.9}})
# Samplers draw from the global generators, which all threads and models share.
_SAMPLING_LOCK = Lock()


@Predictor.register("language_model")
class LanguageModelPredictor(Predictor):
    """Gives a text's `log_probability`, and a `continuation` of it.

    Args:
        beam_search: How the continuation is found: by default, 100 tokens of nucleus sampling. With null, nothing is
            generated.
        seed: The draws follow from this and the text, so the same two give the same continuation.
    """

    def __init__(
        self,
        model: CausalModel,
        dataset_reader: DatasetReader,
        beam_search: Annotated[Lazy[BeamSearch], Supplies("end_index")] | None = Lazy(BeamSearch, _SAMPLING),
        seed: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(model, dataset_reader, **kwargs)
        self._causal = model
        self._search = beam_search.construct(end_index=model.end_index) if beam_search else None
        self._seed = seed

    @override
    def show(self, top_k: int | None = None, raw_outputs: bool = False) -> None:
        super().show(top_k, raw_outputs=True)  # The continuation starts from the ids.
        self._shows_ids = raw_outputs

    @override
    def _finish(self, instance: Instance, prediction: JsonDict) -> JsonDict:
        prompt = prediction["token_ids"] if self._shows_ids else prediction.pop("token_ids")
        if self._search is None:
            return prediction
        ids = torch.tensor([prompt], device=self._model._get_prediction_device())
        with _SAMPLING_LOCK, seeded(derive_seed(self._seed, prompt)):
            sequences, scores = self._search.search(ids[:, -1], {"ids": ids[:, :-1]}, self._causal.next_token)
        (beam,) = until_end(sequences, scores, self._search.end_index)
        keeps_spaces = getattr(self._dataset_reader, "keeps_spaces", False)
        return {"continuation": self._causal.text_of(beam[0], keeps_spaces), **prediction}
