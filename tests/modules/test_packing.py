"""What flash attention is told about a batch. The kernel itself is tested in tests/gpu."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from allentrain.modules.transformer.packing import Packing
from allentrain.nn.host import on_host, to_device


def layout_on_a_device(lengths):
    mask = torch.arange(max(lengths)) < torch.tensor(lengths).unsqueeze(1)
    return Packing(to_device(mask, torch.device("meta")), has_flash=True).layout


@given(st.lists(st.integers(0, 600), min_size=1, max_size=70).filter(any))
def test_every_token_is_in_one_sequence_that_the_kernel_has_room_for(lengths):
    layout = layout_on_a_device(lengths)
    edges = on_host(layout.attention.edges).numpy()
    real = sorted(filter(None, lengths), reverse=True)
    assert np.diff(edges)[: len(real)].tolist() == real
    assert (edges[0], edges[-1]) == (0, len(layout.positions))
    assert 0 <= np.diff(edges).min() <= np.diff(edges).max() <= layout.attention.longest


def test_an_epoch_of_short_texts_has_few_shapes():
    batches = np.random.default_rng(0).lognormal(2.6, 0.5, (300, 32)).astype(int).clip(3, 100)
    layouts = [layout_on_a_device(lengths.tolist()) for lengths in batches]
    assert len({(len(it.positions), len(it.attention.edges), it.attention.longest) for it in layouts}) <= 6
