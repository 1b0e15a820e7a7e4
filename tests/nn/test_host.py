"""`meta` stands for a GPU here: its tensors have no values, so whatever is read came from the host's copy."""

import copy

import torch

from allentrain.nn.host import host_copy, on_both, on_host, to_device


def sent():
    return to_device(torch.tensor([3, 0, 5]), torch.device("meta"))


def test_the_host_follows_what_is_worked_out_from_a_batch():
    assert on_host(on_both(torch.sum, on_both(torch.Tensor.bool, sent()))) == 2


def test_a_change_in_place_leaves_no_copy_that_is_out_of_date():
    ids = sent()
    total = on_both(torch.sum, ids)
    ids[:1].add_(1)
    assert host_copy(ids) is None
    assert host_copy(total) is None


def test_a_batchs_tensor_can_be_copied_and_kept_in_a_checkpoint(tmp_path):
    torch.save(sent(), tmp_path / "ids.pt")
    assert host_copy(torch.load(tmp_path / "ids.pt", weights_only=True)) is None
    assert host_copy(copy.deepcopy(sent())) is None
