"""The engine for one process, which is also the base class of the others."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol

import torch
from torch import Tensor

from allentrain import distributed
from allentrain.common import Registrable
from allentrain.common.checks import ConfigurationError
from allentrain.data import TensorDict
from allentrain.evaluation import Loss
from allentrain.models import Model
from allentrain.modules import Embedding
from allentrain.nn import TorchCheckpointWrapper
from allentrain.nn.replay import replay_allowed
from allentrain.nn.util import int_to_device, move_to_device
from allentrain.nn.util.devices import avoid_cudnn_attention
from allentrain.nn.weights import Weights, copy_to_cpu, load_weights
from allentrain.training.checkpoints.state_files import read_state, write_state
from allentrain.training.engines.checkpoint_pieces import read_pieces, write_pieces
from allentrain.training.engines.module_selection import outermost_matches

Precision = Literal["fp32", "bf16", "fp16", "auto"]
Need = Literal["whole_weights", "idle_parameters", "several_optimizers", "own_backward"]

Run = Callable[[int, TensorDict], Loss]
"""Runs the objective on a batch, given its place in the group."""
Weigh = Callable[[TensorDict, Loss], Tensor | None]
"""Takes a batch's loss into the update, and gives the number to back-propagate for it, if any."""

MIN_WEIGHTS_FOR_CPU_BF16 = 5_000_000
"""Not counting embeddings. Smaller models spend less of their time on products, and have fast paths for fp32."""

_NEEDS: dict[Need, str] = {
    "whole_weights": "uses the weights outside its objective, or changes them inside it",
    "idle_parameters": "leaves some parameters without a gradient in some updates",
    "several_optimizers": "has several optimizers",
    "own_backward": "makes backward passes itself",
}


class Optimized(Protocol):
    """What an engine needs to know of an `Optimization`."""

    optimizer: torch.optim.Optimizer
    parameters: dict[str, torch.nn.Parameter]


def numbered_parameters(optimized: Optimized) -> list[torch.nn.Parameter]:
    """In the order by which the optimizer numbers them in its state."""
    return [parameter for group in optimized.optimizer.param_groups for parameter in group["params"]]


class Engine(Registrable):
    """Runs forward and backward passes, and is the only part that knows where gradients and weights are kept.

    As `single`, it refuses to run on several processes.

    Args:
        cuda_device: The number of the GPU to train on, or -1 for the CPU. If it is left out, or there are several
            processes and it names a GPU, each process uses the device that it was given.
        precision: The number format of the forward pass; the weights keep their own. On a GPU, `auto` is bf16 or,
            without that, fp16. On the CPU it is fp32, unless the processor has bf16 and the model has 5 million weights
            besides its embeddings.
        grad_scaling: In fp16, multiplies the loss by a factor that adapts, so that small gradients do not round to
            zero. It does nothing in the other precisions.
        compile: Runs the model through `torch.compile`, with dynamic shapes. An object gives that function's arguments.
        activation_checkpointing: Regexes of the names of modules that are run again in the backward pass, in place of
            keeping their activations. That saves memory and takes time.
        replay: On a GPU, runs our own modules as CUDA graphs, which spares the host most of its launches and
            takes up to a quarter of the GPU's memory.
    """

    default_implementation = "ddp"

    is_parallel: ClassVar[bool] = False
    cannot_serve: ClassVar[Mapping[Need, str]] = {}
    """What it cannot do on several processes, each with the reason."""

    def __init__(
        self,
        model: Model,
        cuda_device: int | torch.device | None = None,
        precision: Precision = "fp32",
        grad_scaling: bool = True,
        compile: bool | dict[str, Any] = False,
        activation_checkpointing: Sequence[str] = (),
        replay: bool = False,
    ) -> None:
        if distributed.is_distributed() and not self.is_parallel:
            raise ConfigurationError("This engine is for one process. Choose ddp, fsdp or deepspeed.")
        # One number in a config cannot name the GPU of each of several processes.
        is_shared_gpu = distributed.is_distributed() and isinstance(cuda_device, int) and cuda_device >= 0
        self.device = int_to_device(distributed.own_device() if cuda_device is None or is_shared_gpu else cuda_device)
        if self.device.type == "cuda":
            torch.cuda.set_device(self.device)
            avoid_cudnn_attention()
        self.replays = replay
        self.model = model.to(self.device)
        self.precision = _best_precision(self.device, model) if precision == "auto" else precision
        self.needs_loss_scale = self.precision == "fp16" and grad_scaling
        for name in outermost_matches(model, activation_checkpointing, "activation_checkpointing"):
            TorchCheckpointWrapper().wrap_module(model.get_submodule(name))
        if compile is not False:
            options = compile if isinstance(compile, dict) else {}
            # In place, so that the weights keep their names.
            model.compile(**{"dynamic": True, **options})
        self._parameters = list(model.parameters())

    def require(self, needs: Iterable[Need], user: str) -> None:
        """Refuses what this engine cannot serve. `user` names the part that asks, as in "The gan trainer"."""
        for need in needs:
            if need not in _NEEDS:
                raise ValueError(f"A need is one of {', '.join(_NEEDS)}, not {need!r}.")
            if need in self.cannot_serve and distributed.is_distributed():
                raise ConfigurationError(f"{user} {_NEEDS[need]}, but {self.cannot_serve[need]}. Use the ddp engine.")

    def start(self, optimizations: Mapping[str, Optimized]) -> None:
        """Called once the optimizers exist."""

    def forward[T](self, function: Callable[[TensorDict], T], batch: TensorDict) -> T:
        if self.device.type != "cpu":
            batch = move_to_device(batch, self.device)
        with replay_allowed(self.replays), self._autocast():
            return function(batch)

    def _autocast(self) -> AbstractContextManager[Any]:
        if self.precision == "fp32":
            return nullcontext()
        dtype = torch.bfloat16 if self.precision == "bf16" else torch.float16
        # Entered anew each time, as autocast's cache of weights would outlive an optimizer step.
        return torch.autocast(self.device.type, dtype)

    def backward(self, group: Sequence[TensorDict], run: Run, weigh: Weigh) -> None:
        """Adds up the gradients of this process's batches. Every process calls it, and then `combine`."""
        for index, batch in enumerate(group):
            value = weigh(batch, run(index, batch))
            if value is not None:
                value.backward()

    def combine(self, numbers: Sequence[float], using: Optimized | None) -> list[float]:
        """Makes the gradients, at least those of `using`, sums over the processes, and gives the sums of `numbers`."""
        return list(numbers)

    def gradients(self, optimized: Optimized) -> list[Tensor]:
        """This process's part of the gradients, to be changed in place. Of a sparse one, its values."""
        return list(self._named_gradients(optimized).values())

    def _named_gradients(self, optimized: Optimized) -> dict[str, Tensor]:
        gradients = {}
        for name, parameter in optimized.parameters.items():
            gradient = parameter.grad
            if gradient is None:
                continue
            if gradient.is_sparse:
                parameter.grad = gradient.coalesce()
                gradient = parameter.grad.values()
            gradients[name] = gradient
        return gradients

    def gradient_norm(self, optimized: Optimized, norm_type: float) -> float:
        gradients = [gradient for gradient in self.gradients(optimized) if gradient.numel()]
        if not gradients:
            return 0.0
        # Higher powers of ordinary gradients overflow or vanish in fp32, as even squares do in fp16.
        is_safe = norm_type in (1, 2, math.inf) and all(gradient.itemsize >= 4 for gradient in gradients)
        if is_safe and norm_type == 2 and self.device.type == "cpu":  # BLAS is several times quicker here.
            return math.sqrt(sum(torch.vdot(flat, flat).item().real for flat in map(torch.ravel, gradients)))
        norms = torch._foreach_norm(gradients, norm_type, None if is_safe else torch.float64)
        return torch.linalg.vector_norm(torch.stack(norms), norm_type).item()

    def non_finite_gradients(self, optimized: Optimized) -> list[str]:
        return [name for name, gradient in self._named_gradients(optimized).items() if not gradient.isfinite().all()]

    def add_noise(self, optimized: Optimized, deviation: float, seed: int) -> None:
        generator = torch.Generator(self.device).manual_seed(seed)
        for gradient in self.gradients(optimized):
            gradient += gradient.new_empty(gradient.shape).normal_(0, deviation, generator=generator)

    def step(self, optimized: Optimized) -> None:
        optimized.optimizer.step()

    def clear_gradients(self) -> None:
        # None, not zero: a zero gradient still moves a parameter under weight decay or momentum.
        for parameter in self._parameters:
            parameter.grad = None

    def optimizer_state(self, optimized: Optimized) -> dict[str, Any]:
        return optimized.optimizer.state_dict()

    def load_optimizer_state(self, optimized: Optimized, state: dict[str, Any]) -> None:
        optimized.optimizer.load_state_dict(state)

    def weights(self) -> Weights:
        """The weights as this process keeps them, not copied. `load_weights` takes these as well as whole ones."""
        return self.model.state_dict()

    def gathered(self) -> AbstractContextManager[None]:
        """Inside this, the model is whole and needs no other process, but cannot be trained. Every process enters."""
        return nullcontext()

    def finish(self) -> None:
        """Called when training ends. Leaves an ordinary model."""

    def copy_of_weights(self) -> Weights:
        """Whole, and on the CPU. Every process calls it."""
        return copy_to_cpu(self.weights())

    def load_weights(self, weights: Weights) -> None:
        load_weights(self.model, weights)

    def write_checkpoint(self, folder: Path, state: dict[str, Any]) -> None:
        if distributed.is_distributed():
            state = write_pieces(folder, state, self._as_piece)
        if distributed.is_primary():
            write_state(folder, state)

    def read_checkpoint(self, folder: Path) -> dict[str, Any]:
        state = read_state(folder)
        read_pieces(folder, state, self._part_to_keep)
        return state

    def _as_piece(self, value: Any) -> Any:
        """A `Piece`, if the value is a shard."""
        return value

    def _part_to_keep(self, whole: Tensor) -> Tensor:
        """What this process needs of a tensor that was saved in shards."""
        return whole


Engine.register("single")(Engine)


def _best_precision(device: torch.device, model: Model) -> Precision:
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    layers = (module for module in model.modules() if not isinstance(module, Embedding | torch.nn.Embedding))
    size = sum(weight.numel() for layer in layers for weight in layer.parameters(recurse=False))
    return "bf16" if size >= MIN_WEIGHTS_FOR_CPU_BF16 and torch.cpu._is_avx512_bf16_supported() else "fp32"
