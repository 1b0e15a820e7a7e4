"""Control of the global random generators of Python, NumPy and torch."""

import pickle
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def seed_generators(seed: int) -> None:
    """Cheap enough to call for every batch, which `torch.manual_seed` is not."""
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)


def seed_each_generator(python_seed: int | None, numpy_seed: int | None, torch_seed: int | None) -> None:
    """Those of every GPU too. A generator with no seed is left alone."""
    if python_seed is not None:
        random.seed(python_seed)
    if numpy_seed is not None:
        np.random.seed(numpy_seed % 2**32)
    if torch_seed is not None:
        torch.manual_seed(torch_seed)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds the global generators for a block, and then puts them back as they were."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(gpus):
        seed_generators(seed)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


def random_state() -> bytes:
    """To tell whether anything has drawn from the generators."""
    return pickle.dumps([random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()])
