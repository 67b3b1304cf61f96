import os

import pytest


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """An empty working folder, which is also the home, and the usual umask."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    earlier = os.umask(0o022)
    yield
    os.umask(earlier)
