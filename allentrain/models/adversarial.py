"""The base of the models for the `gan` trainer, and one that adapts an encoder to a new domain."""

from typing import Any, NamedTuple, override

import torch
from torch import Tensor, nn

from allentrain.common.checks import ConfigurationError, check_dimensions_match, suggest
from allentrain.data import Vocabulary
from allentrain.data.dataset_readers.domains import TARGET_PREFIX
from allentrain.models.model import Model, Outputs
from allentrain.models.submodels import find_layer, predict_like, refuse_regularizers, run_with_features
from allentrain.modules import FeedForward
from allentrain.nn import InitializerApplicator
from allentrain.nn.util import get_text_field_mask

GENERATOR = "generator"
DISCRIMINATOR = "discriminator"
TURNS = (GENERATOR, DISCRIMINATOR)


class _Verdict(NamedTuple):
    """The discriminator's logits, of shape (instances, vectors). Each instance counts once, however long it is."""

    logits: Tensor
    mask: Tensor

    def loss(self, as_real: bool) -> Tensor:
        return self._mean(nn.functional.softplus(-self.logits if as_real else self.logits))

    def share_taken_as_real(self) -> Tensor:
        return self._mean(self.logits > 0)

    def _mean(self, values: Tensor) -> Tensor:
        return ((values * self.mask).sum(1) / self.mask.sum(1).clamp(min=1)).mean()


def telling_apart(real: _Verdict, fake: _Verdict) -> Outputs:
    """At chance, the loss is log 2 and the accuracy a half."""
    return {
        "loss": (real.loss(as_real=True) + fake.loss(as_real=False)) / 2,
        "accuracy": (real.share_taken_as_real() + 1 - fake.share_taken_as_real()) / 2,
    }


class Adversarial(Model):
    """Has a `generator`, and a `discriminator` that gives one logit: high for the real thing, and low for the fake."""

    def __init__(
        self,
        vocab: Vocabulary,
        generator: Any,
        discriminator: FeedForward,
        size: int,
        initializer: InitializerApplicator | None,
        /,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocab, **kwargs)
        check_dimensions_match(
            discriminator.get_input_dim(), size, "discriminator's input size", "generator's output size"
        )
        self.generator = generator
        self.discriminator = nn.Sequential(discriminator, nn.Linear(discriminator.get_output_dim(), 1))
        if initializer is not None:
            initializer(self)

    def _generator_learns(self, turn: str | None) -> torch.set_grad_enabled:
        if turn is None and self.training:
            raise ConfigurationError(f"{type(self).__name__} is trained in turns. Set trainer.type to gan.")
        if turn is not None and turn not in TURNS:
            raise ConfigurationError(f"There is no turn {turn!r}. {suggest(turn, TURNS, 'turns')}")
        return torch.set_grad_enabled(torch.is_grad_enabled() and turn == GENERATOR)

    def _verdict(self, vectors: Tensor, inputs: dict[str, Any] | None = None) -> _Verdict:
        """`vectors` has one for each instance, or one for each of the `tokens` in `inputs`."""
        logits = self.discriminator(vectors).float().flatten(1)
        if inputs is None or vectors.dim() == 2:
            return _Verdict(logits, torch.ones_like(logits))
        return _Verdict(logits, get_text_field_mask(inputs["tokens"]))


@Model.register("domain_adversarial")
class DomainAdversarial(Adversarial):
    """Adapts a classifier or a tagger to a domain that has no labels, by making it encode both domains alike.

    Train it with the `gan` trainer and the `two_domains` reader.

    Args:
        generator: The classifier or tagger. It learns from the source domain's labels, and gives the predictions.
        layer: The name of the generator's submodule whose output should not give the domain away, such as `encoder`.
        discriminator: The network that learns to tell the domain of each of that layer's vectors. A last layer with one
            output is added to it.
        weight: The generator's loss is its own plus this times the discriminator's with the domains exchanged.
    """

    def __init__(
        self,
        vocab: Vocabulary,
        generator: Model,
        layer: str,
        discriminator: FeedForward,
        weight: float = 0.1,
        initializer: InitializerApplicator | None = None,
        **kwargs: Any,
    ) -> None:
        size = find_layer(generator, layer).get_output_dim()
        super().__init__(vocab, generator, discriminator, size, initializer, **kwargs)
        if weight < 0:
            raise ConfigurationError(f"weight cannot be below 0, and it is {weight}.")
        self._layer = layer
        self._weight = weight
        refuse_regularizers(generator=generator)
        predict_like(self, generator)

    def forward(self, turn: str | None = None, **fields: Any) -> Outputs:
        source = {name: field for name, field in fields.items() if not name.startswith(TARGET_PREFIX)}
        target = {name.removeprefix(TARGET_PREFIX): field for name, field in fields.items() if name not in source}
        with self._generator_learns(turn):
            if self.training and not target:
                raise ConfigurationError("There is no target text. Use the two_domains reader, with both paths.")
            if turn is None or not target:
                if turn == DISCRIMINATOR:
                    return {}
                outputs, _ = run_with_features(self.generator, self._layer, source)
                return outputs
            if turn == DISCRIMINATOR:  # Without the labels, or the generator's metrics would count them twice.
                source = {name: source[name] for name in target}
            outputs, source_vectors = run_with_features(self.generator, self._layer, source)
            _, target_vectors = run_with_features(self.generator, self._layer, target)
        on_source = self._verdict(source_vectors, source)
        on_target = self._verdict(target_vectors, target)
        if turn == DISCRIMINATOR:
            return telling_apart(on_source, on_target)
        confusion = telling_apart(on_target, on_source)["loss"]
        losses = {"task_loss": outputs["loss"], "confusion_loss": confusion}
        return outputs | losses | {"loss": outputs["loss"] + self._weight * confusion}

    @override
    def make_output_human_readable(self, output_dict: Outputs) -> Outputs:
        return self.generator.make_output_human_readable(output_dict)

    @override
    def get_metrics(self, reset: bool = False) -> dict[str, float]:
        return self.generator.get_metrics(reset)
