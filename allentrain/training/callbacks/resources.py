"""Where the time and the memory go."""

import sys
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, override

import torch

from allentrain import distributed
from allentrain.training.callbacks.callback import Trainer, TrainerCallback

_TRAINING_PHASES = ("data", "forward", "backward", "update", "other")
_PHASES = (*_TRAINING_PHASES, "validation", "checkpoint")
_MB = 2**20


@dataclass
class Usage:
    """The instances that all processes have trained on, and this process's seconds in each phase."""

    instances: int = 0
    seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(_PHASES, 0.0))

    @classmethod
    def of(cls, trainer: Trainer) -> "Usage":
        """A reading of the trainer's counters. Only the difference of two means anything."""
        trainer.stopwatch.lap("other")
        return cls(trainer.progress.instances, {phase: trainer.stopwatch.seconds[phase] for phase in _PHASES})

    def __sub__(self, other: "Usage") -> "Usage":
        seconds = {phase: self.seconds[phase] - other.seconds[phase] for phase in _PHASES}
        return Usage(self.instances - other.instances, seconds)

    @property
    def instances_per_second(self) -> float:
        """Validation and saving do not count."""
        seconds = sum(self.seconds[phase] for phase in _TRAINING_PHASES)
        return self.instances / seconds if seconds else 0.0


class _RankReport(NamedTuple):
    used: Usage
    peak_megabytes: dict[str, float]


@TrainerCallback.register("resources")
class ResourcesCallback(TrainerCallback):
    """Adds the run's time in each phase, its throughput and each process's peak memory to every epoch's metrics."""

    def __init__(self, serialization_dir: str | None = None) -> None:
        super().__init__(serialization_dir)
        self._used = Usage()
        self._origin: Usage | None = None
        self._peaks: dict[str, float] = {}

    @override
    def on_start(self, trainer: Trainer, is_primary: bool = True, **kwargs: Any) -> None:
        super().on_start(trainer)
        # What the counters would have read at the start of the run, had it all been in this process.
        self._origin = Usage.of(trainer) - self._used

    def _update(self) -> None:
        if self._origin is not None:
            self._used = Usage.of(self.trainer) - self._origin

    @override
    def on_epoch(
        self, trainer: Trainer, metrics: dict[str, Any], epoch: int, is_primary: bool = True, **kwargs: Any
    ) -> None:
        self._update()
        reports = distributed.all_gather(_RankReport(self._used, _peak_megabytes(trainer.engine.device)))
        used = reports[0].used
        metrics |= {f"seconds_in_{phase}": seconds for phase, seconds in used.seconds.items()}
        metrics["instances_per_second"] = used.instances_per_second
        for rank, report in enumerate(reports):
            for place, megabytes in report.peak_megabytes.items():
                name = f"{place}_{rank}_memory_MB"
                metrics[f"training_{name}"] = megabytes
                self._peaks[f"peak_{name}"] = max(megabytes, self._peaks.get(f"peak_{name}", 0))
        metrics |= self._peaks

    @override
    def state_dict(self) -> dict[str, Any]:
        self._update()
        return {"used": asdict(self._used), "peaks": dict(self._peaks)}

    @override
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._used = Usage(**state_dict["used"])
        self._peaks = dict(state_dict["peaks"])


def _peak_megabytes(device: torch.device) -> dict[str, float]:
    """Since this process started."""
    peaks = {}
    with suppress(ImportError):  # Windows has no such module, and gets no figure.
        import resource

        unit = 1 if sys.platform == "darwin" else 1024
        peaks["worker"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / _MB
    if device.type == "cuda":
        peaks["gpu"] = torch.cuda.max_memory_allocated(device) / _MB
    return peaks
