"""Breaks that were put in are found, sized and taken out."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import spatialgh as sg
from spatialgh.climate.breaks import levels
from spatialgh.climate.breaks.known import read_breaks
from tests.truth import annual_error, rms, with_steps


@pytest.fixture(scope="module")
def stepped(stations):
    return with_steps(stations, seed=1, size=1.5)


def network(rng, months=360, count=15):
    return rng.standard_normal((months, 1)) + 0.3 * rng.standard_normal((months, count))


def test_the_level_equals_a_sum_over_all_paths(rng):
    densities, jumps, hazards = rng.random((4, 3)), rng.random((3, 3)), rng.random(4)
    moves = [(1 - h) * np.eye(3) + h * (jumps + jumps.T) for h in hazards[1:]]
    paths = np.einsum(
        "a,ab,b,bc,c,cd,d->abcd", densities[0], moves[0], densities[1], moves[1], densities[2], moves[2], densities[3]
    )
    posterior, ratios = levels._forward_backward(densities, jumps + jumps.T, hazards)
    np.testing.assert_allclose(posterior[1], paths.sum((0, 2, 3)) / paths.sum())
    stays = (paths * ((1 - hazards[2]) * np.eye(3) / moves[1])[:, :, None]).sum() / paths.sum()
    assert ratios[2] * hazards[2] / (1 - hazards[2]) == pytest.approx((1 - stays) / stays)


def test_breaks_are_found_without_coordinates_and_a_shared_one_stays(rng):
    values = network(rng) + 2.0 * (np.arange(360) > 200)[:, None] + np.linspace(0, 1, 360)[:, None]
    values[100:, 3] += 1.0
    values[250:, 7] -= 0.6
    values[rng.random(values.shape) < 0.1] = values[:150, 9] = np.nan
    values[40, 5] = 30
    found = sg.detect_breaks(
        pd.DataFrame(values, pd.date_range("1981-01", periods=360, freq="MS"), list("abcdefghijklmno"))
    )
    assert found["station_id"].tolist() == ["d", "h"]
    assert ((found["date"] - pd.to_datetime(["1989-05", "2001-11"])).abs().dt.days < 100).all()
    assert (np.abs(found["size"] - [1.0, -0.6]) < 3 * found["size_sd"]).all()
    assert (found["size_sd"] < 0.07).all()


def test_a_station_without_neighbours_is_named(rng):
    values = network(rng)
    values[:, 2] = rng.standard_normal(360) + 3 * (np.arange(360) > 100)
    with pytest.warns(sg.DataWarning, match="no break can be found: 2"):
        assert sg.detect_breaks(values).empty


def test_homogenising_removes_most_of_the_error(stations, stepped, tmp_path):
    adjusted = sg.homogenise(stepped[0])
    assert (annual_error(adjusted, stations) < 0.75 * annual_error(stepped[0], stations)).all()
    np.testing.assert_allclose(adjusted["tmax_original"], sg.read_stations(stepped[0])["tmax"])
    np.testing.assert_array_equal(adjusted["tmin"][:, -30:], adjusted["tmin_original"][:, -30:])
    assert not (adjusted["tmax"] < adjusted["tmin"]).any()
    adjusted.to_netcdf(tmp_path / "homogenised.nc")
    np.testing.assert_allclose(
        sg.read_stations(tmp_path / "homogenised.nc")["tmax"].mean(), adjusted["tmax"].mean(), 1e-4
    )
    first = sg.break_table(adjusted).iloc[0]
    bias = (
        sg.plot.breaks(xr.load_dataset(tmp_path / "homogenised.nc"), first["station_id"]).axes[0].lines[1].get_ydata()
    )
    assert np.diff(bias)[np.diff(bias) != 0][0] == pytest.approx(first["mean_step"], abs=1e-5)


@pytest.mark.slow
def test_known_steps_have_their_stated_errors(world, places):
    tables = []
    for seed in range(6):
        stations, truth = with_steps(world.observe(places, (2001, 2012), seed), seed=1 + seed, size=1.5)
        with pytest.warns(sg.DataWarning, match="outside their station's record"):
            found = sg.break_table(sg.homogenise(stations, truth, detect=False))
        tables.append(found.merge(truth, on=["station_id", "date"], suffixes=("", "_true")))
    found = pd.concat(tables)
    for name in ("mean_step", "log_range_step"):
        assert rms((found[name] - found[f"{name}_true"]) / found[f"{name}_sd"]) == pytest.approx(1, abs=0.15)
        assert np.corrcoef(found[name], found[f"{name}_true"])[0, 1] > 0.8
        np.testing.assert_allclose(found[f"{name}_upper"] - found[f"{name}_lower"], 3.29 * found[f"{name}_sd"])


def test_a_station_with_one_extreme_is_adjusted_too(stations):
    first, early = stations["station"] == 0, stations["time"].dt.year < 2007
    moved = stations.assign(tmax=stations["tmax"] + 3 * (first & early), tmin=stations["tmin"].where(~first))
    adjusted = sg.homogenise(moved)
    assert abs(float((adjusted["tmax"] - stations["tmax"])[0, :1500].mean())) < 0.6


def test_odd_dates_and_stations_are_named_or_handled(stations):
    name = str(stations["station_id"][0].item())
    dates = ["1950-01-01", "2005-06-01", "2005-06-03", "2005-06-03", "2006-01-01"]
    with pytest.warns(sg.DataWarning) as caught:
        found = sg.break_table(
            sg.homogenise(stations, pd.DataFrame({"station_id": [name] * 4 + ["far"], "date": dates}), detect=False)
        )
    assert all(any(word in str(one.message) for one in caught) for word in ("far", "1950-01-01"))
    assert len(found) == 2
    assert (found["mean_step"].abs() < 0.5).all()
    with pytest.raises(sg.InputError, match="None of the breaks' stations"):
        sg.homogenise(stations, {"station_id": ["far"], "date": ["2005"]})


@given(
    st.lists(st.dates(pd.Timestamp("1800").date(), pd.Timestamp("2100").date()), min_size=1, max_size=5),
    st.sampled_from(
        ["%Y-%m-%d", "%Y%m%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y", "%Y/%m/%d 00:00", "%B %d %Y"]
    ),
)
def test_a_date_is_read_right_or_refused(dates, spelling):
    try:
        found = read_breaks(pd.DataFrame({"Station ID": 7, "DATE": [date.strftime(spelling) for date in dates]}))
    except sg.InputError as error:
        assert "day or the month first" in str(error)
        assert all(date.day <= 12 for date in dates)
    else:
        assert found["date"].dt.date.tolist() == dates


@pytest.mark.slow
def test_a_fit_is_of_the_latest_segment_and_carries_the_steps_uncertainty(stations):
    few = stations.isel(station=slice(10))
    early = (few["time"].dt.year < 2010) & (few["station"] == 0)
    moved = few.assign(tmax=few["tmax"] - 5 / 3 * early, tmin=few["tmin"] - 5 / 3 * early)
    fits = [
        sg.fit_stations(data, "mean", marginal="normal", breaks=b) for data, b in ((few, "none"), (moved, "detect"))
    ]
    clean, found = (fit.climatology(by="year").isel(site=0, period=0) for fit in fits)
    assert abs(found["mean_mean"] - clean["mean_mean"]) < 0.35
    assert found["mean_sd"] > 1.03 * clean["mean_sd"]
    assert "Breaks taken out" in repr(fits[1])
