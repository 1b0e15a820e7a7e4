import pytest

from allentrain.common import Params
from allentrain.common.checks import ConfigurationError
from allentrain.experiments.runs.directory import RunDirectory
from allentrain.experiments.runs.record import RunRecord


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


def write_run(path, content, force=False, inputs=(), fails=False):
    run = RunDirectory(path)
    with run.claimed(False, force, inputs):
        (path / "vocabulary").mkdir()
        (path / "model.tar.gz").write_text(content)
        if fails:
            raise LookupError
        run.commit(Params({}), RunRecord())
        run.drop_replaced()


@pytest.mark.parametrize(("recover", "force"), [(False, False), (True, False), (False, True)])
def test_a_live_run_directory_cannot_be_claimed(tmp_path, recover, force):
    with RunDirectory(tmp_path).claimed(False, False, ()):
        before = files(tmp_path)
        second = RunDirectory(tmp_path).claimed(recover, force, ())
        with pytest.raises(ConfigurationError, match="Another process is training"), second:
            pass
        assert files(tmp_path) == before


def test_only_force_replaces_a_run(tmp_path):
    write_run(tmp_path, "old")
    with pytest.raises(ConfigurationError, match=r"already holds a run.*--recover.*--force"):
        write_run(tmp_path, "new")
    write_run(tmp_path, "new", force=True)
    assert {path.name for path in files(tmp_path)} == {"model.tar.gz", "config.json", "run.json", "out.log"}
    assert (tmp_path / "model.tar.gz").read_text() == "new"


def test_a_run_that_fails_to_start_under_force_gives_the_old_one_back(tmp_path):
    write_run(tmp_path, "old")
    before = files(tmp_path)
    with pytest.raises(LookupError):
        write_run(tmp_path, "new", force=True, fails=True)
    assert files(tmp_path) == before


def test_force_deletes_neither_a_folder_that_is_no_run_nor_an_input(tmp_path):
    write_run(tmp_path / "run", "data")
    before = files(tmp_path)
    with pytest.raises(ConfigurationError, match="not a run directory"):
        write_run(tmp_path, "new", force=True)
    with pytest.raises(ConfigurationError, match="is a file"):
        write_run(tmp_path / "run" / "model.tar.gz", "new", force=True)
    with pytest.raises(ConfigurationError, match="--force would delete"):
        write_run(tmp_path / "run", "new", force=True, inputs=[tmp_path / "run" / "model.tar.gz"])
    assert files(tmp_path) == before


def test_a_freshly_mounted_disk_counts_as_empty(tmp_path):
    (tmp_path / "lost+found").mkdir()
    write_run(tmp_path, "old")
    write_run(tmp_path, "new", force=True)
    assert (tmp_path / "lost+found").is_dir()
