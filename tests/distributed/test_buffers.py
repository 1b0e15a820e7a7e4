import torch

from allentrain import distributed
from allentrain.training.engines.averaged_buffers import AveragedBuffers
from tests.ranks import on_ranks


def running_mean_after_an_update():
    """Ranks 0 and 1 see inputs whose means are 1 and 5. Rank 2 has no batch."""
    norm = torch.nn.BatchNorm1d(1, momentum=1.0)
    buffers = AveragedBuffers(norm, is_exempt=lambda module: False)
    if distributed.rank() < 2:
        norm(torch.tensor([[0.0], [2.0]]) + 4 * distributed.rank())
    changes = buffers.changes()
    buffers.average(changes, distributed.all_sum(changes))
    return norm.running_mean.item()


def test_a_buffer_becomes_its_mean_over_the_processes_that_changed_it():
    assert on_ranks(3, running_mean_after_an_update) == [3, 3, 3]


def test_a_stand_in_leaves_the_buffers_as_they_were():
    norm = torch.nn.BatchNorm1d(1)
    buffers = AveragedBuffers(norm, is_exempt=lambda module: False)
    with buffers.preserved():
        norm(torch.tensor([[0.0], [2.0]]))
        assert all(buffers.changes())
    assert norm.running_mean.item() == 0
    assert not any(buffers.changes())
