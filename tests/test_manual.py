"""The examples on their real data, and the code in the docs."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]


def test_parana_rainfall(shared):
    example = runpy.run_path(ROOT / "examples" / "parana_rainfall.py")
    gauges = example["read_january"](shared / "data" / "classics" / "PRprec.csv.gz")
    train, test = gauges.drop(gauges.index[::4]), gauges[::4]
    plain, spatial = (example["rain_model"](gauges, field).fit(train).score(test).summary() for field in (False, True))
    assert spatial.loc["rain", "log_score"] < plain.loc["rain", "log_score"] - 0.1
    assert 0.9 < spatial.loc["rain", "coverage"] < 0.99


@pytest.mark.slow
def test_pacific_cod(shared):
    example, folder = runpy.run_path(ROOT / "examples" / "pacific_cod.py"), shared / "data" / "classics"
    tows, grid = example["read_tows"](folder / "pcod.csv.gz"), pd.read_csv(folder / "qcs_grid.csv.gz")
    index = example["biomass_index"](example["cod_model"](tows).fit(tows), grid, tows["year"].unique())
    raw = tows.groupby("year")["density"].mean() * 4 * len(grid) / 1000
    assert index[0.5].corr(raw) > 0.75
    assert 0.75 < index[0.5].mean() / raw.mean() < 1.25


PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in page.read_text("utf-8")
]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """A folder in which the quick start's commands have run."""
    folder = tmp_path_factory.mktemp("manual")
    for line in blocks(ROOT / "docs" / "quickstart.md", "sh").splitlines():
        subprocess.run([sys.executable, "-m", *shlex.split(line)], cwd=folder, check=True)
    return folder


def blocks(page, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL))


@pytest.mark.manual
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_python_runs(page, demo, monkeypatch):
    monkeypatch.chdir(demo)
    exec(blocks(page, "python"), names := {})
    assert repr(names["fit"])


@pytest.mark.manual
def test_the_quick_start_leaves_a_map_and_a_report(demo):
    assert min((demo / name).stat().st_size for name in ("february.png", "fit.html")) > 50_000
