"""The public names: each is on the API page, is typed, documents its arguments, and has examples that run."""

import doctest
import inspect
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest

import spatialgh as sg

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs" / "api.md").read_text("utf-8")


def on_the_page():
    """By name, the functions and classes on the API page, and the methods that it shows of them."""
    found = {f"spatialgh.plot.{name}": getattr(sg.plot, name) for name in dir(sg.plot)}
    for name, members in re.findall(r"auto(?:class|function):: (\S+)\n( +:members:.*)?", PAGE):
        found[name] = owner = pkgutil.resolve_name(name)
        if members:
            chosen = re.findall(r"\w+", members)[1:] or [member for member in vars(owner) if member[0] != "_"]
            found |= {f"{name}.{m}": getattr(owner, m) for m in chosen if inspect.isroutine(getattr(owner, m, None))}
    return {name: value for name, value in found.items() if callable(value)}


PUBLIC = on_the_page()
HANDED_TO_USERS = r".*\.(Fit|StationFit|Predictive|Scores|Check|Table|TermContext|\w+Error|\w+Warning)"
CALLED = {name: value for name, value in PUBLIC.items() if not re.fullmatch(HANDED_TO_USERS, name)}


def test_the_api_page_has_every_public_name():
    assert set(re.findall(r":: spatialgh\.(\w+)$", PAGE, re.MULTILINE)) == set(dir(sg))


def test_every_argument_is_documented():
    missing = []
    for name, value in CALLED.items():
        section = re.search(r"Parameters\n-+\n(.*?)(\n[A-Z][\w ]+\n-+\n|$)", inspect.getdoc(value) or "", re.DOTALL)
        documented = re.findall(
            r"\w+", " ".join(re.findall(r"^\S[^:\n]*", section[1] if section else "", re.MULTILINE))
        )
        arguments = [argument for argument in inspect.signature(value).parameters if argument != "self"]
        missing += [f"{name}({argument})" for argument in arguments if argument not in documented]
    assert not missing, " ".join(missing)


def test_every_function_and_class_has_an_example():
    top = {name: value for name, value in CALLED.items() if name.rpartition(".")[0] not in PUBLIC}
    assert not [name for name, value in top.items() if ">>>" not in (value.__doc__ or "")]


@pytest.mark.manual
@pytest.mark.parametrize("name", [name for name, value in PUBLIC.items() if ">>>" in (value.__doc__ or "")])
def test_an_example_runs(name, stations, station_fit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {
        "sg": sg,
        "np": np,
        "pd": pd,
        "dist": dist,
        "stations": stations.copy(deep=True),
        "station_fit": station_fit,
    }
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, names | {"__name__": __name__}, name, None, 0)
    assert not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(example).failed


@pytest.mark.manual
def test_mypy_sees_the_public_names(tmp_path):
    pytest.importorskip("mypy")
    program = """
import spatialgh as sg
fit = sg.fit_stations("stations.nc", years="1981-2010")
reveal_type(fit.climatology())
sg.Matern(sg.Mesh.around({}), smothness=2)
sg.plot.save
sg.fit_station
"""
    (tmp_path / "program.py").write_text(program)
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "program.py"]
    lines = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert re.search(r":4: note: .*Dataset", lines)
    assert re.findall(r":(\d): error", lines) == ["5", "7"]
