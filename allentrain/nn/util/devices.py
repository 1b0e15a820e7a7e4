"""Where tensors are kept, and the limits of their types."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from allentrain import distributed
from allentrain.common.checks import ConfigurationError
from allentrain.nn.containers import map_tensors
from allentrain.nn.host import to_device


def move_to_device[T](obj: T, device: torch.device | int) -> T:
    """Moves every tensor inside nested mappings, lists, tuples and dataclasses, and leaves the original as it is."""
    target = int_to_device(device)
    return map_tensors(obj, lambda item: to_device(item, target) if isinstance(item, Tensor) else item.to(target))


def int_to_device(device: torch.device | int) -> torch.device:
    """-1 is the CPU; any other number is that CUDA device, which must exist."""
    if isinstance(device, torch.device):
        return device
    if device < 0:
        return torch.device("cpu")
    if device >= torch.cuda.device_count():
        raise ConfigurationError(
            f"cuda_device is {device}, but torch sees {torch.cuda.device_count()} GPUs. Use -1 for the CPU."
        )
    return torch.device("cuda", device)


def avoid_cudnn_attention() -> None:
    """It plans anew for each shape, which on text takes longer than the rest of a step.

    This is for the whole process, as checkpointed activations must be worked out again by the same kernel.
    """
    torch.backends.cuda.enable_cudnn_sdp(False)


def check_for_gpu(device: torch.device | int | Sequence[torch.device | int] | None) -> None:
    """Raises an error if a GPU is named that this machine does not have."""
    if isinstance(device, Sequence):
        for member in device:
            check_for_gpu(member)
    elif isinstance(device, torch.device):
        if device.type == "cuda":
            int_to_device(device.index or 0)
    elif device is not None:
        int_to_device(device)


def get_device_of(tensor: Tensor) -> int:
    """The GPU's number, or -1."""
    return tensor.get_device()


def get_range_vector(size: int, device: int) -> Tensor:
    return torch.arange(size, device=int_to_device(device))


def device_mapping(cuda_device: int) -> torch.device:
    """The `map_location` for `torch.load`."""
    return int_to_device(cuda_device)


def distributed_device() -> torch.device:
    return int_to_device(distributed.own_device())


def dist_reduce[T](value: T, reduce_op: Any) -> T:
    """For metrics that were written for AllenNLP, which work on one process."""
    if distributed.is_distributed():
        raise ConfigurationError(
            "Processes may have unequal numbers of batches, so a model or a metric must not communicate.\n"
            "Declare a metric's state with add_state. In a callback, use allentrain.distributed.all_sum."
        )
    return value


def dist_reduce_sum[T](value: T) -> T:
    return dist_reduce(value, None)


def info_value_of_dtype(dtype: torch.dtype) -> torch.finfo | torch.iinfo:
    return torch.finfo(dtype) if dtype.is_floating_point else torch.iinfo(dtype)


def min_value_of_dtype(dtype: torch.dtype) -> float:
    return info_value_of_dtype(dtype).min


def max_value_of_dtype(dtype: torch.dtype) -> float:
    return info_value_of_dtype(dtype).max


def tiny_value_of_dtype(dtype: torch.dtype) -> float:
    """What can be added to a divisor to keep it from zero."""
    if not dtype.is_floating_point:
        raise TypeError(f"{dtype} has no tiny value, as it is not a floating-point type.")
    return 1e-4 if dtype == torch.float16 else 1e-13
