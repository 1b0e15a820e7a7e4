"""`check` names the line of a user's model that would make a GPU wait."""

import inspect

import pytest
import torch

from allentrain.experiments.check import check_config
from allentrain.models import Model
from allentrain.nn import util
from allentrain.nn.host import on_host
from tests import samples


@torch.library.custom_op("allentrain_tests::with_no_meta_kernel", mutates_args=())
def with_no_meta_kernel(ids: torch.Tensor) -> torch.Tensor:
    return ids.clone()


def reads_the_device(ids):
    return ids[:, : int((ids != 0).sum(1).max())]


def waits_inside_a_library(ids):
    return util.masked_topk(ids, ids >= 0, 1)[0]


def reads_the_host(ids):
    return ids[:, : int((on_host(ids) != 0).sum(1).max())]


def lacks_a_kernel(ids):
    return with_no_meta_kernel(ids)


def goes_by_the_devices_number(ids):
    return ids[util.get_range_vector(len(ids), util.get_device_of(ids))]


@Model.register("with_a_step_of_its_own")
class WithAStep(Model):
    def __init__(self, vocab, step: str):
        super().__init__(vocab)
        self.step = globals()[step]
        self.table = torch.nn.Embedding(vocab.get_vocab_size(), 2)

    def forward(self, tokens, label):
        logits = self.table(self.step(tokens["tokens"]["tokens"])).sum(1)
        return {"loss": torch.nn.functional.cross_entropy(logits, label)}


def checked(data, step):
    params = samples.config(data)
    params["model"] = {"type": "with_a_step_of_its_own", "step": step.__name__}
    return check_config(params)


@pytest.mark.parametrize("step", [reads_the_device, waits_inside_a_library])
def test_the_users_own_line_is_named_in_a_note(data, step):
    result = checked(data, step)
    [note] = result["notes"]
    assert note.startswith(f"{__file__}, line {inspect.getsourcelines(step)[1] + 1}, ")
    assert not any("GPU" in warning for warning in result["warnings"])


@pytest.mark.parametrize("step", [reads_the_host, lacks_a_kernel, goes_by_the_devices_number])
def test_there_is_no_false_alarm(data, step):
    assert checked(data, step)["notes"] == []
