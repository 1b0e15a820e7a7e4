"""Whether a call may be replayed, and which recordings fit it."""

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase

from allentrain.nn.fast_paths import all_within, is_watched, may_stand_in, promises, runs_on_host
from allentrain.nn.replay.call import Call
from allentrain.nn.replay.recorder import RECORDERS
from allentrain.nn.replay.recordings import Recordings

MAX_STATES = 6
"""A module keeps the recordings of this many of its latest functions and states, such as training and evaluation."""

_HOMES_OF_PLAIN_ARITHMETIC = (
    "torch.nn.modules.",
    "transformers.activations",
    "transformers.models.",
    "transformers.pytorch_utils",
)

_is_allowed: ContextVar[bool] = ContextVar("replay_is_allowed", default=False)
# Not attributes, as a model with graphs could not be copied.
_recordings: WeakKeyDictionary[nn.Module, dict[Hashable, Recordings]] = WeakKeyDictionary()


@contextmanager
def replay_allowed(is_allowed: bool) -> Iterator[None]:
    token = _is_allowed.set(is_allowed)
    try:
        yield
    finally:
        _is_allowed.reset(token)


def replayed[T](module: Any, function: Callable[..., T], *arguments: Any) -> T:
    """`function(module, *arguments)`: under `replay_allowed` on a GPU, from a recording of these shapes.

    The function must do nothing but arithmetic on the device, with the arguments and the module's weights.
    """
    call = Call(function, module, arguments)
    if runs_on_host(call.inputs[0]) or not may_stand_in():
        return function(module, *arguments)
    circumstances = _circumstances(call)
    modules = all_within(module)
    if circumstances is None or not _are_replayable(modules) or any(map(is_watched, modules)):
        return call.run(call.inputs)
    tensors = _tensors_within(modules)
    attributes = [value for part in modules for value in vars(part).values()]
    state = (
        circumstances,
        tuple(map(id, attributes)),
        tuple((tensor.data_ptr(), tensor.shape, tensor.dtype, tensor.requires_grad) for tensor in tensors),
    )
    weights = [tensor for tensor in tensors if tensor.requires_grad] if torch.is_grad_enabled() else []
    return _recordings_for(call, state, attributes).run(call, modules, weights)


def is_replayable(module: nn.Module) -> bool:
    """Whether none of a user's own code runs inside the module, unless its class sets `is_replayable`."""
    return _are_replayable(all_within(module))


def _are_replayable(modules: Sequence[nn.Module]) -> bool:
    is_arithmetic = (_is_library_arithmetic(type(part)) or promises(part, "is_replayable") for part in modules)
    return all(is_arithmetic) and may_stand_in(*modules) and not any(map(_is_set_up_unusually, modules))


def _is_library_arithmetic(kind: type) -> bool:
    # A rehearsal would count towards running statistics.
    return kind.__module__.startswith(_HOMES_OF_PLAIN_ARITHMETIC) and not issubclass(kind, _NormBase)


def _is_set_up_unusually(module: nn.Module) -> bool:
    """These read the device, change a weight or save the generator's state. None of that can be recorded."""
    settings = vars(module)
    if type(module) in (nn.Embedding, nn.EmbeddingBag):
        return bool(settings["sparse"] or settings["max_norm"])
    return bool(settings.get("gradient_checkpointing"))


def _circumstances(call: Call) -> Hashable | None:
    """All outside the module that a recording depends on. `None` if there must be no replay."""
    recorder = RECORDERS.get(call.device.type)
    if recorder is None or not _is_allowed.get() or torch.is_inference_mode_enabled():
        return None
    # Threads would share a graph's memory. Checkpointed activations must be worked out twice in the same way.
    if threading.current_thread() is not threading.main_thread() or _are_saved_tensors_hooked():
        return None
    of_device = recorder.circumstances(call.device)
    return None if of_device is None else (of_device, call.function, call.precision, torch.is_grad_enabled())


def _are_saved_tensors_hooked() -> bool:
    try:
        with torch.autograd.graph.disable_saved_tensors_hooks(""):
            return False
    except RuntimeError:
        return True


def _tensors_within(modules: Sequence[nn.Module]) -> list[Tensor]:
    """The parameters and buffers, each once."""
    tables = [table for module in modules for table in (module._parameters, module._buffers) if table]
    return list({id(tensor): tensor for table in tables for tensor in table.values() if tensor is not None}.values())


def _recordings_for(call: Call, state: Hashable, attributes: Sequence[object]) -> Recordings:
    by_state = _recordings.setdefault(call.module, {})
    recordings = by_state.pop(state, None) or Recordings(call.device, attributes)
    by_state[state] = recordings  # Last, as the most recent.
    if len(by_state) > MAX_STATES:
        del by_state[next(iter(by_state))]
    return recordings
