"""How two sets of weights differ."""

from torch import Tensor

from allentrain.archives.loading import read_archived_weights
from allentrain.common.file_utils import PathOrUrl
from allentrain.nn.weights import Weights


def diff_weights(
    first: PathOrUrl,
    second: PathOrUrl,
    strip_prefix_1: str = "",
    strip_prefix_2: str = "",
    scale: float = 1.0,
    threshold: float = 1e-5,
) -> list[str]:
    """A line for each tensor: - is only in the first, + only in the second, and ! differs by more than `threshold`.

    The distance is `scale` times the root of the mean squared difference.
    """
    old = _weights(first, strip_prefix_1)
    new = _weights(second, strip_prefix_2)
    lines = []
    for name in old | new:
        if name in old and name in new and old[name].shape == new[name].shape:
            distance = scale * float((old[name].double() - new[name].double()).square().mean().sqrt())
            if old[name].numel() == 0 or distance <= threshold:
                lines.append(f" {_described(name, old[name])}")
            else:
                lines.append(f"!{_described(name, old[name])}, distance = {distance:.4g}")
            continue
        if name in old:
            lines.append(f"-{_described(name, old[name])}")
        if name in new:
            lines.append(f"+{_described(name, new[name])}")
    return lines


def _weights(path: PathOrUrl, prefix: str) -> Weights:
    return {name.removeprefix(prefix): tensor for name, tensor in read_archived_weights(path).items()}


def _described(name: str, tensor: Tensor) -> str:
    return f"{name}, shape = {tuple(tensor.shape)}"
