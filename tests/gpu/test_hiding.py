"""Only tests that are marked `gpu` find one, so that the others give the same results on every machine."""

import os

import pytest
import torch

from allentrain.distributed import own_device, run_on_processes


def device_and_visible_devices():
    return own_device(), os.environ.get("CUDA_VISIBLE_DEVICES")


def test_an_unmarked_test_and_its_processes_find_no_gpu():
    assert (torch.cuda.is_available(), torch.cuda.device_count()) == (False, 0)
    assert run_on_processes(device_and_visible_devices, 2) == [(-1, "")] * 2


@pytest.mark.gpu
def test_a_marked_test_and_its_process_find_it():
    assert torch.cuda.is_available()
    assert run_on_processes(own_device, 1) == [0]
