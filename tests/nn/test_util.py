"""The helpers that only AllenNLP's users call."""

import pytest
import torch

from allentrain.common.checks import ConfigurationError
from allentrain.nn import util

CPU = torch.device("cpu")
ABSENT_GPU = torch.cuda.device_count()


@pytest.mark.parametrize("device", [None, -1, CPU, [-1, CPU], []])
def test_the_cpu_passes_the_check_for_a_gpu(device):
    assert util.check_for_gpu(device) is None


@pytest.mark.parametrize("device", [ABSENT_GPU, torch.device("cuda", ABSENT_GPU), [-1, ABSENT_GPU]])
def test_a_gpu_that_is_not_there_is_refused(device):
    with pytest.raises(ConfigurationError, match=f"cuda_device is {ABSENT_GPU}"):
        util.check_for_gpu(device)


def test_a_device_mapping_is_a_location_that_torch_loads_to(tmp_path):
    torch.save(torch.ones(2), tmp_path / "ones.th")
    assert torch.load(tmp_path / "ones.th", map_location=util.device_mapping(-1)).device == CPU


def test_a_lone_process_is_on_the_cpu():
    assert util.distributed_device() == CPU


def test_a_dropout_mask_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    mask = util.get_dropout_mask(0.75, torch.zeros(100, 100, dtype=torch.long))
    assert mask.shape == (100, 100)
    assert mask.unique().tolist() == [0, 4]
    assert mask.mean().item() == pytest.approx(1, abs=0.1)


def test_offsets_are_found_in_whichever_argument_and_indexer_has_them():
    ids, offsets = torch.ones(1, 2), torch.zeros(1, 2, 2)
    plain = {"words": {"tokens": ids}}
    mismatched = plain | {"pieces": {"token_ids": ids, "offsets": offsets}}
    assert util.get_token_offsets_from_text_field_inputs([ids, plain, mismatched]) is offsets
    assert util.get_token_offsets_from_text_field_inputs([ids, plain]) is None
