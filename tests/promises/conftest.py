import pytest

from tests.promises import stored


@pytest.fixture
def root(tmp_path, monkeypatch):
    for name, value in stored.environment(tmp_path).items():
        monkeypatch.setenv(name, value)
    return tmp_path
