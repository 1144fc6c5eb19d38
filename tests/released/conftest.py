import pytest

from support.released import open_released, path_without_python


@pytest.fixture
def released(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", path_without_python(tmp_path / "bin"))
    return lambda name: open_released(name, tmp_path)
