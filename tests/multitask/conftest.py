import pytest

from tests.multitask.configs import write_snips


@pytest.fixture(scope="session")
def snips(data, tmp_path_factory):
    return write_snips(data, tmp_path_factory.mktemp("snips") / "train")
