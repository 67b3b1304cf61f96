import warnings
from pathlib import Path

import pytest

import spatialgh as sg


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Write files, given as {name: text or bytes}, into an empty folder, and read it."""
    monkeypatch.chdir(tmp_path)

    def reading(files, *paths, **options):
        for name, content in files.items():
            Path("in", name).parent.mkdir(parents=True, exist_ok=True)
            Path("in", name).write_bytes(content.encode() if isinstance(content, str) else content)
        with warnings.catch_warnings(action="ignore", category=sg.DataWarning):
            return sg.read_stations(*([Path("in", path) for path in paths] or ["in"]), **options)

    return reading
