"""Compiled code is cached where that is possible and safe, and runs everywhere."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import spatialgh
from spatialgh.caches import user_cache

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it sets Linux's folders")
MODULE = "from spatialgh.caches import kernel\n\n@kernel()\ndef double(x):\n    return 2 * x\n"


@pytest.mark.parametrize("has_home", [True, False])
def test_a_kernel_in_an_unwritable_folder(tmp_path, has_home):
    (tmp_path / "module.py").write_text(MODULE)
    (tmp_path / "__pycache__").touch()  # a file in a folder's place stops root too
    home = tmp_path / "home"
    home.mkdir() if has_home else home.touch()
    environment = {"HOME": str(home), "PYTHONPATH": str(Path(spatialgh.__file__).parents[1])}
    code = "import module; print(module.double(21))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True) == "42\n"
    assert bool(list(tmp_path.rglob("*.nbc"))) == has_home


def test_no_cache_lies_where_others_can_write(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert user_cache("program") == tmp_path / "program"
    tmp_path.chmod(0o777)
    assert user_cache("program") is None
    tmp_path.chmod(0o1777)
    assert user_cache("program") == tmp_path / "program"
    monkeypatch.setattr(os, "getuid", lambda: 54321)
    if os.geteuid() == 0:
        os.chown(tmp_path / "program", 12345, -1)
    assert user_cache("program") is None


@pytest.mark.parametrize(("group", "usable"), [("ada", True), ("lab", False)])
def test_no_cache_lies_where_a_shared_group_can_write(tmp_path, monkeypatch, group, usable):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(Path, "owner", lambda _: "ada")
    monkeypatch.setattr(Path, "group", lambda _: group)
    user_cache("program").chmod(0o775)
    assert bool(user_cache("program")) == usable


def test_a_kernel_is_loaded_from_its_cache_unless_that_was_cut_short(tmp_path):
    (tmp_path / "module.py").write_text(MODULE)
    code = "import module; print(module.double(21), len(module.double.stats.cache_hits))"
    environment = {"HOME": str(tmp_path), "PYTHONPATH": str(Path(spatialgh.__file__).parents[1])}
    for hits in 0, 1, 0:
        printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True)
        assert printed == f"42 {hits}\n"
        for path in tmp_path.rglob("*.nbc") if hits else ():
            path.write_bytes(path.read_bytes()[:100])
