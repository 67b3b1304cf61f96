import ast
import subprocess
import sys
from pathlib import Path

import pytest

import spatialgh

LAYERS = """
    errors caches executables compiled progress cluster files storage tables
    sparse distributions mesh language latent compiler inference neural results model search
    stations geo climate migrations loading plot demo cli __main__ __init__
""".split()  # noqa: SIM905


def test_imports_point_one_way():
    root = Path(spatialgh.__file__).parent
    for path in root.rglob("*.py"):
        own = LAYERS.index(path.relative_to(root).parts[0].removesuffix(".py"))
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "spatialgh":
                for name in node.module.split(".")[1:2] or [alias.name for alias in node.names]:
                    assert LAYERS.index(name) <= own, f"{path} imports {name}"


def test_every_public_name_exists():
    assert all(getattr(package, name) for package in (spatialgh, spatialgh.plot) for name in dir(package))


@pytest.mark.parametrize("name", ["plot.climatology_map", "read_stations", "homogenise"])
def test_what_needs_no_jax_does_not_load_it(name):
    code = f"import sys, spatialgh; spatialgh.{name}; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
