"""Taggers under a tagger that reads their encodings (Bohnet et al. 2018)."""

from collections.abc import Mapping
from typing import Annotated, Any, override

import torch
from torch import Tensor

from allentrain.common import Lazy, Supplies
from allentrain.common.checks import ConfigurationError, suggest
from allentrain.data import TextFieldTensors, Vocabulary
from allentrain.models.model import Model, Outputs
from allentrain.models.submodels import find_layer, predict_like, refuse_regularizers, run, run_with_features
from allentrain.modules import TextFieldEmbedder
from allentrain.nn import InitializerApplicator
from allentrain.nn.util import get_text_field_mask

COMBINER = "combiner"


@Model.register("meta_tagger")
class MetaTagger(Model):
    """Several taggers, and one more that reads their encodings and gives the predicted tags (Bohnet et al. 2018).

    With no `turn`, the loss is the sum of all the parts' losses.

    Args:
        components: Whole taggers by name, such as one of words and one of characters. Each learns from its own loss
            alone.
        combiner: Any tagger, without a `text_field_embedder`: it reads the components' vectors, joined.
        layer: The name of the submodule, in each component, whose output the combiner reads.
    """

    def __init__(
        self,
        vocab: Vocabulary,
        components: Mapping[str, Model],
        combiner: Annotated[Lazy[Model], Supplies("text_field_embedder")],
        layer: str = "encoder",
        initializer: InitializerApplicator | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocab, **kwargs)
        if not components:
            raise ConfigurationError("There must be at least one component.")
        self._names = list(components)
        self._layer = layer
        for name, component in components.items():
            if name == COMBINER or hasattr(self, name) or not name.isidentifier():
                raise ConfigurationError(f"A component cannot be named {name!r}. Choose another plain word.")
            self.add_module(name, component)
        size = sum(find_layer(component, layer).get_output_dim() for component in components.values())
        self.combiner = combiner.construct(vocab=vocab, text_field_embedder=_GivenVectors(size))
        refuse_regularizers(**components, combiner=self.combiner)
        predict_like(self, self.combiner)
        if initializer is not None:
            initializer(self)

    def forward(
        self, tokens: TextFieldTensors, tags: Tensor | None = None, turn: str | None = None, **others: Any
    ) -> Outputs:
        if turn in self._names:
            outputs, _ = self._run_component(turn, tokens, tags, others)
            return outputs
        if turn not in (None, COMBINER):
            raise ConfigurationError(f"There is no turn {turn!r}. {suggest(turn, [*self._names, COMBINER], 'turns')}")
        their_tags = tags if turn is None else None
        with torch.set_grad_enabled(torch.is_grad_enabled() and turn is None):
            parts = {name: self._run_component(name, tokens, their_tags, others) for name in self._names}
        vectors = torch.cat([features.detach() for _, features in parts.values()], dim=-1)
        joined = {"components": {"vectors": vectors, "mask": get_text_field_mask(tokens)}}
        outputs = run(self.combiner, {"tokens": joined, "tags": tags, **others})
        if turn is None and tags is not None:
            losses = {name: own["loss"] for name, (own, _) in parts.items()} | {COMBINER: outputs["loss"]}
            outputs |= {f"{name}_loss": loss for name, loss in losses.items()} | {"loss": sum(losses.values())}
        return outputs

    def _run_component(
        self, name: str, tokens: TextFieldTensors, tags: Tensor | None, others: dict[str, Any]
    ) -> tuple[Outputs, Tensor]:
        """It is shown only the indexers that it has embedders for."""
        component = getattr(self, name)
        embedder = getattr(component, "text_field_embedder", None)
        wanted = getattr(embedder, "_token_embedders", tokens)
        own = {key: tokens[key] for key in wanted} if tokens.keys() >= wanted.keys() else tokens
        return run_with_features(component, self._layer, {"tokens": own, "tags": tags, **others})

    @override
    def make_output_human_readable(self, output_dict: Outputs) -> Outputs:
        return self.combiner.make_output_human_readable(output_dict)

    @override
    def get_metrics(self, reset: bool = False) -> dict[str, float]:
        metrics = self.combiner.get_metrics(reset)
        for name in self._names:
            metrics |= {f"{name}_{key}": value for key, value in getattr(self, name).get_metrics(reset).items()}
        return metrics


class _GivenVectors(TextFieldEmbedder):
    def __init__(self, size: int) -> None:
        super().__init__()
        self._size = size

    def forward(self, text_field_input: TextFieldTensors, num_wrapping_dims: int = 0, **kwargs: Any) -> Tensor:
        return text_field_input["components"]["vectors"]

    @override
    def get_output_dim(self) -> int:
        return self._size
