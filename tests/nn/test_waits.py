"""What `refusing_waits` takes for a wait."""

import pytest
import torch

from allentrain.nn.host import to_device
from allentrain.nn.selection import Selection
from allentrain.nn.waits import WouldWait, refusing_waits

WAITS = {
    "item": lambda x, ids, mask: x.sum().item(),
    "tolist": lambda x, ids, mask: x.tolist(),
    "cpu": lambda x, ids, mask: x.cpu(),
    "branch": lambda x, ids, mask: bool(mask.any()),
    "equal": lambda x, ids, mask: torch.equal(x, x + 1),
    "mask as index": lambda x, ids, mask: x[mask],
    "unique": lambda x, ids, mask: ids.unique(),
    "repeats": lambda x, ids, mask: x.repeat_interleave(ids),
    "to": lambda x, ids, mask: torch.ones(3).to(x.device),
    "copy": lambda x, ids, mask: x.clone().copy_(torch.ones(3)),
    "tensor": lambda x, ids, mask: torch.tensor([1, 2], device=x.device),
    "new_tensor": lambda x, ids, mask: x.new_tensor(0.5),
    "list as index": lambda x, ids, mask: x[[0, 2]],
    "host's index": lambda x, ids, mask: x[torch.arange(2)],
    "number by index": lambda x, ids, mask: x.clone().__setitem__(ids, 1.0),
    "backward": lambda x, ids, mask: torch.zeros_like(x).masked_scatter(mask, x).sum().backward(),
}
FREE = {
    "to_device": lambda x, ids, mask: to_device(torch.ones(3), x.device),
    "selection": lambda x, ids, mask: Selection(mask).of(x).sum().backward(),
    "device's index": lambda x, ids, mask: x[ids].sum().backward(),
    "number by mask": lambda x, ids, mask: x.clone().__setitem__(mask, 1.0),
    "number by slice": lambda x, ids, mask: x.clone().__setitem__(slice(2), 1.0),
    "counted repeats": lambda x, ids, mask: x.repeat_interleave(ids, output_size=3),
    "host's number": lambda x, ids, mask: x * torch.tensor(2.0),
    "as_tensor": lambda x, ids, mask: torch.as_tensor(x),
    "cast": lambda x, ids, mask: x.double(),
}


def inputs_on(device):
    tensors = [torch.ones(3), torch.tensor([0, 2, 1]), torch.tensor([True, False, True])]
    x, ids, mask = (to_device(tensor, torch.device(device)) for tensor in tensors)
    return x.requires_grad_(), ids, mask


@pytest.mark.parametrize("name", WAITS)
def test_a_wait_is_refused(name):
    inputs = inputs_on("meta")
    with refusing_waits(), pytest.raises(WouldWait):
        WAITS[name](*inputs)


@pytest.mark.parametrize("name", FREE)
def test_other_work_is_not(name):
    inputs = inputs_on("meta")
    with refusing_waits():
        result = FREE[name](*inputs)
    assert result is None or result.is_meta


def test_a_selection_is_indexing_by_the_mask_and_its_way_back():
    values = torch.arange(24.0).view(2, 4, 3)[:, 1:]
    mask = torch.tensor([[True, False, True], [False, False, True]])
    selection = Selection(mask)
    assert torch.equal(selection.of(values), values[mask])
    assert torch.equal(selection.spread(values[mask]), values * mask.unsqueeze(2))
