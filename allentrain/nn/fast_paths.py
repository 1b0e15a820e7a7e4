"""The one check of whether a fast path may stand in for the plain modules, and the wrappers that it can honour."""

from collections.abc import Callable, Container
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules import module as every_module

# transformers leaves hooks on a model for good: some collect outputs for its own `forward`, one asks for gradients.
_HOMES_OF_HARMLESS_HOOKS = ("transformers.utils.output_capturing", "transformers.modeling_utils")


HOST_DEVICES = {"cpu"}
"""The types of device on which reading a tensor costs no wait. The tests empty it, to run a GPU's paths."""


def runs_on_host(tensor: Tensor) -> bool:
    """If so, it pays to leave out padding. If not, to keep to few shapes and few launches, and read nothing back."""
    return tensor.device.type in HOST_DEVICES


def may_stand_in(
    *modules: nn.Module,
    kinds: Container[type] | None = None,
    cpu_only: Tensor | None = None,
    through_wrappers: bool = False,
) -> bool:
    """Whether a fast path may skip `modules`, or feed them other shapes, with no one the wiser.

    `kinds` are the exact classes that the path knows. A subclass, an adapter or a parametrization is another class.
    `cpu_only` is an input of a path that is only for the CPU.
    `through_wrappers` is for a path that keeps what `wrap` added, by `run_as` or by calling the modules.
    """
    if torch.compiler.is_compiling() or torch.jit.is_tracing():  # torch.export counts as compiling.
        return False
    if cpu_only is not None and not runs_on_host(cpu_only):
        return False
    if modules and _has_global_hooks():
        return False
    for module in modules:
        if kinds is not None and type(module) not in kinds:
            return False
        if _is_hooked(module) or module._compiled_call_impl is not None:
            return False
        if "forward" in vars(module) and not (through_wrappers and _has_only_our_wrappers(module)):
            return False
    return True


def promises(module: nn.Module, attribute: str) -> bool:
    """Whether the module says this of itself, so that a fast path need not know its class.

    The attribute must be declared in that very class. A subclass may do more than its base, so it inherits no promise.
    """
    return attribute in vars(type(module)) and bool(getattr(module, attribute))


def all_within(module: nn.Module) -> list[nn.Module]:
    """As `module.modules()`, but quick enough for every batch."""
    found = [module]
    for parent in found:
        if parent._modules:
            found += [child for child in parent._modules.values() if child is not None]
    return found


class Bystander(partial[None]):
    """A hook that changes nothing and need not fire. Fast paths stay on, so that logging cannot change a run."""


def is_watched(module: nn.Module) -> bool:
    """Whether it has a `Bystander`."""
    if not (module._forward_hooks or module._forward_pre_hooks):
        return False
    hooks = [*module._forward_hooks.values(), *module._forward_pre_hooks.values()]
    return any(isinstance(hook, Bystander) for hook in hooks)


class _Wrapped:
    def __init__(self, around: Callable[..., Any], forward: Callable[..., Any]) -> None:
        self.around = around
        self.__wrapped__ = forward

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.around(self.__wrapped__, *args, **kwargs)


def wrap(module: nn.Module, around: Callable[..., Any]) -> None:
    """Makes the module run as `around(forward, *args, **kwargs)`, which must not depend on what the arguments mean."""
    vars(module)["forward"] = _Wrapped(around, module.forward)


def run_as[T](module: Any, fast_path: Callable[..., T], *args: Any) -> T:
    """`fast_path(module, *args)`, inside the module's wrappers as its `forward` would be."""
    if "forward" not in vars(module):
        return fast_path(module, *args)
    return _rewrapped(module.forward, partial(fast_path, module))(*args)


def _rewrapped[T](forward: Callable[..., Any], core: Callable[..., T]) -> Callable[..., T]:
    if not isinstance(forward, _Wrapped):
        return core
    return _Wrapped(forward.around, _rewrapped(forward.__wrapped__, core))


def _has_only_our_wrappers(module: nn.Module) -> bool:
    forward = module.forward
    while isinstance(forward, _Wrapped):
        forward = forward.__wrapped__
    return getattr(forward, "__func__", None) is type(module).forward


def _is_hooked(module: nn.Module) -> bool:
    if module._backward_hooks or module._backward_pre_hooks:
        return True
    if not (module._forward_hooks or module._forward_pre_hooks):
        return False
    hooks = [*module._forward_hooks.values(), *module._forward_pre_hooks.values()]
    return not all(map(_is_harmless, hooks))


def _is_harmless(hook: Callable[..., Any]) -> bool:
    return isinstance(hook, Bystander) or getattr(hook, "__module__", None) in _HOMES_OF_HARMLESS_HOOKS


def _has_global_hooks() -> bool:
    return bool(
        every_module._global_forward_hooks
        or every_module._global_forward_pre_hooks
        or every_module._global_backward_hooks
        or every_module._global_backward_pre_hooks
    )
