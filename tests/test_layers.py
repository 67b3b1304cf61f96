import ast
from pathlib import Path

import spatialgh

LAYERS = [
    *("errors", "compiled", "progress", "cluster", "files", "tables"),
    *("sparse", "distributions", "mesh", "terms", "inference", "results", "folds", "model", "search"),
    *("stations", "climate", "loading", "plot", "demo", "cli", "__main__", "__init__"),
]


def test_imports_point_one_way():
    root = Path(spatialgh.__file__).parent
    for path in root.rglob("*.py"):
        own = LAYERS.index(path.relative_to(root).parts[0].removesuffix(".py"))
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "spatialgh":
                for name in node.module.split(".")[1:2] or [alias.name for alias in node.names]:
                    assert LAYERS.index(name) <= own, f"{path} imports {name}"


def test_every_public_name_exists():
    assert all(getattr(spatialgh, name) for name in dir(spatialgh))
