from functools import cache

import pytest
import torch
from hypothesis import settings

from allentrain.nn import products
from tests import samples

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")
# The models are tiny, and the tests run side by side.
torch.set_num_threads(1)
# Asked before any test hides it, as the driver reads CUDA_VISIBLE_DEVICES only once in a process.
HAS_GPU = torch.cuda.is_available()


def pytest_collection_modifyitems(items):
    """The GPU's tests go first, as some libraries remember for good that they found none."""
    if HAS_GPU:
        items.sort(key=lambda item: not item.get_closest_marker("gpu"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """A test that is not marked `gpu` finds none, nor do its fixtures or the processes that it starts."""
    with pytest.MonkeyPatch.context() as patch:
        if not item.get_closest_marker("gpu"):
            patch.setenv("CUDA_VISIBLE_DEVICES", "")
            if HAS_GPU:
                patch.setattr(torch.cuda, "is_available", lambda: False)
                patch.setattr(torch.cuda, "device_count", lambda: 0)
        return (yield)


def pytest_addoption(parser):
    parser.addoption("--cuda-device", type=int, default=0, help="for the gpu tests; -1 tries them out on the CPU")


def pytest_runtest_setup(item):
    is_tried_on_cpu = item.config.getoption("cuda_device") < 0 and "cuda_device" in item.fixturenames
    if item.get_closest_marker("gpu") and not HAS_GPU and not is_tried_on_cpu:
        pytest.skip("no CUDA device")


@pytest.fixture
def cuda_device(request):
    return request.config.getoption("cuda_device")


@pytest.fixture(scope="session")
def shared():
    """The folder of public data beside the project."""
    if not samples.SHARED.is_dir():
        pytest.skip("../shared is not here")
    return samples.SHARED


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """A folder of small generated corpora, for `samples.config`."""
    return samples.write_corpora(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session")
def archives(data, tmp_path_factory):
    """The archive of each of `samples.MODELS`, trained until it knows the names."""
    folder = tmp_path_factory.mktemp("archives")
    for model in samples.MODELS:
        samples.train(samples.config(data, model, {"trainer.num_epochs": 12}), folder / model)
    return {model: folder / model / "model.tar.gz" for model in samples.MODELS}


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Gives the folder of a tiny pretrained model, from the arguments of `pretrained.write_model`."""
    from tests import pretrained

    return cache(lambda kind, *sizes: pretrained.write_model(kind, tmp_path_factory.mktemp(kind), *sizes))


@pytest.fixture
def onednn(monkeypatch):
    """Sends products of any size through oneDNN, whatever the processor. It gives a list of those that were made."""
    if not torch.backends.mkldnn.is_available():
        pytest.skip("torch has no oneDNN")
    made, product = [], products._product
    monkeypatch.setattr(products, "prefers_onednn", lambda: True)
    monkeypatch.setattr(products, "MIN_MULTIPLICATIONS", 1)
    monkeypatch.setattr(products, "MIN_SIDE", 1)
    monkeypatch.setattr(products, "_product", lambda *arguments: made.append(arguments) or product(*arguments))
    return made


@pytest.fixture(scope="session")
def config_of(data, tiny, tmp_path_factory):
    """Gives the config for any of `every_model.NAMES`."""
    from tests import every_model

    return every_model.Configs(data, tiny, tmp_path_factory.mktemp("every_model"))
