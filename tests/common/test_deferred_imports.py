import sys

import pytest

from allentrain.common.runtime.extras import deferring


@pytest.fixture(autouse=True)
def large_package(tmp_path, monkeypatch):
    (tmp_path / "large_package.py").write_text("def double(number): return 2 * number\nother = 3\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("large_package", None)


def test_the_module_is_imported_when_the_function_is_called():
    with deferring({"large_package": "double"}):
        from large_package import double
    assert "large_package" not in sys.modules
    assert double(number=4) == 8


def test_any_other_import_gets_the_real_module():
    with deferring({"large_package": "double"}):
        from large_package import double, other
    assert (double, other) == (sys.modules["large_package"].double, 3)


def test_nothing_is_deferred_afterwards():
    with deferring({"large_package": "double"}):
        pass
    from large_package import double

    assert double is sys.modules["large_package"].double
