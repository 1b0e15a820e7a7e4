"""A GAN that learns to draw vectors like those of the data."""

from typing import Any, override

import numpy as np
import torch
from torch import Tensor

from allentrain.common.checks import DataError
from allentrain.data import Vocabulary
from allentrain.models.adversarial import DISCRIMINATOR, Adversarial, telling_apart
from allentrain.models.model import Model, Outputs
from allentrain.modules import FeedForward
from allentrain.nn import InitializerApplicator
from allentrain.nn.host import on_host, to_device
from allentrain.tasks.vector_generation.metrics import Moments


@Model.register("vector_gan")
class VectorGan(Adversarial):
    """Learns to turn Gaussian noise into vectors like the data's, with the `gan` trainer and the non-saturating loss.

    Outside training, an instance's noise follows from its `seed`, so that scores do not depend on the batches.

    Args:
        generator: Turns noise of its `input_dim` into a vector. Its output size must be the number of the reader's
            `columns`.
        discriminator: Learns to tell the data's vectors from the generator's. A last layer with one output is added to
            it.
    """

    for_task = "vector_generation"

    def __init__(
        self,
        vocab: Vocabulary,
        generator: FeedForward,
        discriminator: FeedForward,
        initializer: InitializerApplicator | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocab, generator, discriminator, generator.get_output_dim(), initializer, **kwargs)
        self._moments = {"real": Moments(), "sample": Moments()}

    def forward(self, seed: Tensor, vector: Tensor | None = None, turn: str | None = None) -> Outputs:
        size = self.generator.get_output_dim()
        if vector is not None and vector.size(1) != size:
            raise DataError(f"a vector has {vector.size(1)} numbers, but the generator's output size is {size}.")
        with self._generator_learns(turn):
            sample = self.generator(self._noise(seed))
        if vector is None:
            return {"sample": sample}
        if turn == DISCRIMINATOR:
            return telling_apart(self._verdict(vector), self._verdict(sample))
        self._moments["real"](vector)
        self._moments["sample"](sample)
        outputs = {"sample": sample, "loss": self._verdict(sample).loss(as_real=True)}
        if turn is None:
            outputs["real_probability"] = self._verdict(vector).logits[:, 0].sigmoid()
        return outputs

    def _noise(self, seeds: Tensor) -> Tensor:
        size = self.generator.get_input_dim()
        if self.training:
            return to_device(torch.randn(len(seeds), size), seeds.device)
        rows = [np.random.default_rng(seed).standard_normal(size, np.float32) for seed in on_host(seeds).tolist()]
        return to_device(torch.from_numpy(np.stack(rows)), seeds.device)

    @override
    def get_metrics(self, reset: bool = False) -> dict[str, float]:
        """The samples' mean and spread, averaged over the dimensions, and how far all of them are from the data's."""
        real = self._moments["real"].get_metric(reset)
        sample = self._moments["sample"].get_metric(reset)
        means, deviations = sample
        return {
            "sample_mean": float(means.mean()),
            "sample_std": float(deviations.mean()),
            "moment_distance": float((real - sample).norm()),
        }
