"""The report, and the checks and left-out scores that it shows."""

import re

import numpy as np
import pytest

import spatialgh as sg


def test_the_page_is_self_contained_and_names_stay_text(stations, tmp_path):
    few = (
        stations.isel(station=slice(5))
        .copy(deep=True)
        .assign_coords(station_name=("station", ["<script>alert($1)</script>"] * 5))
    )
    few["tmax"][1, 20:] = np.nan
    with pytest.warns(sg.DataWarning):
        fit = sg.fit_stations(few, marginal="normal", years="2001-2004")
    sg.plot.report(fit, tmp_path / "report.html", outlines=False)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;alert" in page
    assert set(re.findall(r'src="(\w+):', page)) == {"data"}
    assert all(text in page for text in ("under 30 days", "mostly the prior", "Calibration"))


def test_left_out_scores_are_those_of_a_fit_without_the_station(station_fit, stations):
    left_out = station_fit.cross_validate(most=1).rows.query("variable == 'range'")
    own = stations["station_id"] == left_out["station_id"].iloc[0]
    refitted = sg.fit_stations(stations.isel(station=~own)).score(stations.isel(station=own)).rows["crps"].mean()
    inside = station_fit.score(stations.isel(station=own)).summary().loc["range", "crps"]
    assert abs(left_out["crps"].mean() - refitted) < 0.005
    assert left_out["crps"].mean() > inside
