import pytest
import torch

from allentrain.metrics.metric import MAX_DEFERRED
from allentrain.nn.util import move_to_device
from tests.metrics import batches

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("name", batches.ARGUMENTS)
def test_a_metric_counts_on_a_gpu_as_on_the_cpu_through_a_resume(name, cuda_device):
    results = []
    for device in (-1, cuda_device):
        metric = batches.new_metric(name)
        for number in range(2 * MAX_DEFERRED):
            if number == 3:
                state = metric.state_dict()
                metric = batches.new_metric(name)
                metric.load_state_dict(state)
            metric(*move_to_device(batches.ARGUMENTS[name], device))
        results.append(metric.get_metric())
    torch.testing.assert_close(*results)
