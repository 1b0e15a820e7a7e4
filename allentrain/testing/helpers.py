"""Marks and assertions for users' tests."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from allentrain.common.runtime.extras import import_extra

Test = Callable[..., Any]


def _marks() -> Any:
    return import_extra("pytest", "dev").mark


def multi_device(test_method: Test) -> Test:
    """Gives the test each `device` that there is."""
    devices = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
    return _marks().parametrize("device", devices)(test_method)


def requires_gpu(test_method: Test) -> Test:
    return _marks().skipif(not torch.cuda.is_available(), reason="no CUDA device")(test_method)


def requires_multi_gpu(test_method: Test) -> Test:
    return _marks().skipif(torch.cuda.device_count() < 2, reason="fewer than two CUDA devices")(test_method)


def assert_metrics_values(
    metrics: Mapping[str, Any], desired_values: Mapping[str, Any], rtol: float = 1e-4, atol: float = 1e-5
) -> None:
    for name, value in metrics.items():
        np.testing.assert_allclose(value, desired_values[name], rtol, atol, err_msg=name)
