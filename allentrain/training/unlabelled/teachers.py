"""Objectives in which the model, with its dropout, learns from predictions that were made with none."""

from contextlib import nullcontext
from typing import Any, Literal, override

import torch
from torch import Tensor

from allentrain.common.checks import ConfigurationError, check_positive
from allentrain.data import TensorDict
from allentrain.evaluation import Loss
from allentrain.models.model import evaluation_mode
from allentrain.nn.util import get_batch_size
from allentrain.training.unlabelled.objective import UnlabelledObjective
from allentrain.training.updates.updater import BatchGroup

Teacher = Literal["model", "moving_average"]


class TeacherObjective(UnlabelledObjective):
    """Compares the model with a teacher at the positions where the teacher's best label has at least `threshold`.

    The others count as 0. The loss adds up the tasks, and is reduced like the model's own: a sum, or a mean of means.

    Args:
        teacher: Whose predictions, made with no dropout, are the targets: the model's own, or those of the trainer's
            `moving_average`.
        threshold: The least probability that the teacher's best label must have for a position to count.
    """

    def __init__(self, *, teacher: Teacher = "moving_average", threshold: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not 0 <= threshold <= 1:
            raise ConfigurationError(f"threshold must be from 0 to 1, not {threshold}.")
        if teacher == "moving_average" and self.trainer.moving_average is None:
            raise ConfigurationError(
                "The teacher is the moving average, so the trainer needs one, such as moving_average: {decay: 0.99}."
            )
        self.teacher = teacher
        self.threshold = threshold

    def distance(self, student: Tensor, teacher: Tensor) -> Tensor:
        """The loss at each position, from two tensors of log probabilities."""
        raise NotImplementedError

    @override
    def with_targets(self, group: BatchGroup) -> BatchGroup:
        trainer = self.trainer
        weights = trainer.averaged() if self.teacher == "moving_average" else nullcontext()
        with weights, trainer.engine.gathered(), evaluation_mode(trainer.model), torch.no_grad():
            return [{"inputs": batch, **trainer.engine.forward(self._teach, batch)} for batch in group]

    def _teach(self, batch: TensorDict) -> TensorDict:
        """It waits for the device, so that the student's passes need not."""
        tasks = self.predict(batch)
        return {
            "targets": {task: taught.log_probs for task, taught in tasks.items()},
            "confident_tasks": [
                task for task, taught in tasks.items() if self._confident(taught.log_probs, taught.mask).any()
            ],
        }

    def _confident(self, teacher: Tensor, mask: Tensor) -> Tensor:
        return (teacher.amax(-1).exp() >= self.threshold) & mask

    @override
    def loss(self, batch: TensorDict) -> Loss:
        is_sum = self.trainer.model.loss_reduction == "sum"
        losses = []
        confident_shares = []
        for task, student in self.predict(batch["inputs"]).items():
            teacher = batch["targets"][task]
            confident = self._confident(teacher, student.mask)
            distances = self.distance(student.log_probs, teacher).where(confident, 0)
            loss = distances.sum() if is_sum else student.instance_means(distances).mean()
            # With nothing to learn there is no gradient, as even a zero one would let momentum move the weights.
            losses.append(loss if task in batch["confident_tasks"] else loss.detach())
            confident_shares.append(student.instance_means(confident).mean())
        outputs = {"confident_share": torch.stack(confident_shares).mean()}
        return Loss(torch.stack(losses).sum(), get_batch_size(batch), is_sum, outputs=outputs)


@UnlabelledObjective.register("pseudo_labels")
class PseudoLabels(TeacherObjective):
    """Cross entropy with the teacher's best label (Lee 2013)."""

    def __init__(self, *, threshold: float = 0.9, teacher: Teacher = "model", **kwargs: Any) -> None:
        super().__init__(teacher=teacher, threshold=threshold, **kwargs)

    @override
    def distance(self, student: Tensor, teacher: Tensor) -> Tensor:
        return -student.gather(-1, teacher.argmax(-1, keepdim=True)).squeeze(-1)


@UnlabelledObjective.register("mean_teacher")
class MeanTeacher(TeacherObjective):
    """The distance from the moving average's probabilities (Tarvainen and Valpola 2017).

    Args:
        divergence: How the distance is measured: the sum of the probabilities' squared differences, or the
            Kullback-Leibler divergence.
        temperature: Divides the teacher's log probabilities. Below 1, it sharpens the targets.
    """

    def __init__(
        self,
        *,
        divergence: Literal["squared", "kl"] = "squared",
        temperature: float = 1.0,
        **kwargs: Any,
    ) -> None:
        check_positive(temperature=temperature)
        super().__init__(**kwargs)
        self.divergence = divergence
        self.temperature = temperature

    @override
    def distance(self, student: Tensor, teacher: Tensor) -> Tensor:
        target = (teacher / self.temperature).softmax(-1)
        if self.divergence == "squared":
            return (student.exp() - target).square().sum(-1)
        # A label that the model rules out has a log probability of -inf, and must add 0.
        return torch.nn.functional.kl_div(student.where(target > 0, 0), target, reduction="none").sum(-1)
