"""The examples on their real data, and the code in the docs."""

import re
import runpy
from pathlib import Path

import pandas as pd
import pytest

from spatialgh.demo import run_demo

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


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    ["README.md", "docs/models.md", "docs/stations.md", "docs/transformed.md", "docs/networks.md", "docs/breaks.md"],
)
def test_the_code_in_the_docs_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code, names = "".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)), {}
    if "demo/" in code:
        run_demo(Path("demo"), print)
    exec(code, names)
    assert repr(names["fit"])
