import gzip
import tarfile

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import spatialgh as sg
from spatialgh.stations import contents
from spatialgh.stations.read import gather
from spatialgh.stations.report import report

LISTING = "XX000000001  40.1000 -105.2000 1600.5 CO FIRST\nXX000000002 -33.5000  151.0000 -999.9    SECOND PLACE\n"


def line(station, year, month, element, values, flags=None):
    days = [f"{values.get(day, -9999):5d} {(flags or {}).get(day, ' ')} " for day in range(1, 32)]
    return f"XX00000000{station}{year}{month:02}{element}{''.join(days)}\n"


FIRST = (
    line(1, 2000, 2, "TMAX", {1: 117, 2: 56, 3: 900, 4: -20, 29: 5}, {2: "I"})
    + line(1, 2000, 2, "PRCP", {1: 30})
    + line(1, 2000, 2, "TMIN", {1: -106, 4: 11, 29: -5})
)
SECOND = line(2, 2000, 1, "TAVG", {31: 201})


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "dly").mkdir()
    (tmp_path / "dly" / "one.dly").write_text(FIRST)
    (tmp_path / "dly" / "two.DLY.gz").write_bytes(gzip.compress(SECOND.encode()))
    (tmp_path / "ghcnd-stations.txt").write_text(LISTING)
    (tmp_path / "readme.txt").write_text("Some words.")
    return tmp_path


def test_values_places_and_the_report(folder):
    stations = sg.read_stations(folder)
    values = stations[["tmax", "tmin", "tmean"]].reset_coords(drop=True).to_dataframe().stack().dropna()
    assert {
        (s, f"{t:%m-%d}", name): v for (s, t, name), v in values.reorder_levels(["station", "time", None]).items()
    } == {
        (0, "02-01", "tmax"): 11.7,
        (0, "02-01", "tmin"): -10.6,
        (0, "02-29", "tmax"): 0.5,
        (0, "02-29", "tmin"): -0.5,
        (1, "01-31", "tmean"): 20.1,
    }
    np.testing.assert_array_equal([stations["lon"], stations["elevation"]], [[-105.2, 151], [1600.5, np.nan]])
    assert stations["station_name"].to_numpy().tolist() == ["FIRST", "SECOND PLACE"]
    totals = stations["masked"].sum("station").to_series()
    assert totals[totals > 0].to_dict() == {"flagged": 1, "impossible": 1, "crossed": 2}
    assert "Masked 1 that failed" in report(stations)


def test_archives_repeats_and_netcdf_give_the_same(folder, tmp_path_factory):
    other, expected = tmp_path_factory.mktemp("other"), sg.read_stations(folder)
    with tarfile.open(other / "all.tar.gz", "w:gz") as archive:
        archive.add(folder, "ghcnd")
    (other / "saved.txt").write_bytes(
        ("\ufeff" + "\r\n\r\n".join(x.rstrip() for x in (FIRST + SECOND).splitlines())).encode()
    )
    expected.to_netcdf(other / "stations.nc")
    for sources in (
        [other / "all.tar.gz"],
        [other / "saved.txt", folder / "ghcnd-stations.txt"],
        [folder, folder],
        [other / "stations.nc"],
    ):
        found = sg.read_stations(*sources).drop_vars("masked").dropna("time", how="all")
        xr.testing.assert_equal(found, expected.drop_vars("masked").dropna("time", how="all"))


def test_contradictory_repeats_are_masked(folder):
    (folder / "again.dly").write_text(line(1, 2000, 2, "TMAX", {1: 200}))
    stations = sg.read_stations(folder)
    assert stations["tmax"].sel(time="2000-02-01").isnull().all()
    assert stations["masked"].sel(reason="repeated").sum() == 1


@given(st.dictionaries(st.integers(1, 31), st.integers(-890, 560), min_size=1), st.integers(1763, 2100))
def test_any_month_is_read_back(tmp_path_factory, values, year):
    (path := tmp_path_factory.getbasetemp() / "month.dly").write_text(line(1, year, 7, "TMIN", values))
    found = gather([path], None, None)[0]["tmin"][0].to_series().dropna()
    assert {(d.year, d.month, d.day): v for d, v in found.items()} == {
        (year, 7, day): v / 10 for day, v in values.items()
    }


@settings(max_examples=150)
@given(st.integers(0, len(FIRST)), st.integers(0, 20), st.binary(max_size=6))
def test_damage_gives_an_error_or_possible_values(tmp_path_factory, start, length, insert):
    path = tmp_path_factory.getbasetemp() / "damaged.dly"
    path.write_bytes(FIRST.encode()[:start] + insert + FIRST.encode()[start + length :])
    try:
        stations = sg.read_stations(path)
    except sg.InputError as error:
        assert str(error)
    else:
        assert not (stations.get("tmax", np.zeros(1)) > 57).any()


def test_clear_errors(folder, tmp_path_factory, monkeypatch):
    empty = tmp_path_factory.mktemp("empty")
    with pytest.raises(sg.InputError, match="No daily temperatures were found"):
        sg.read_stations(empty)
    with pytest.raises(sg.InputError, match=r"no data in 1981-1990.*2000-01-31"):
        sg.read_stations(folder, years="1981-1990")
    with pytest.raises(sg.InputError, match="no file or folder"):
        sg.read_stations(empty / "absent")
    for name, data in {"cut.dly": FIRST[:100].encode(), "cut.dly.gz": gzip.compress(FIRST.encode())[:60]}.items():
        (empty / name).write_bytes(data)
        with pytest.raises(sg.InputError, match="cut short"):
            sg.read_stations(empty / name)
    monkeypatch.setattr(contents, "MOST_STATION_DAYS", 10)
    with pytest.raises(sg.InputError, match="limit"):
        sg.read_stations(folder)


def dataset(values, frequency="D", **attributes):
    time = pd.date_range("2000-01-01 12:00", periods=len(values), freq=frequency)
    place = {"Longitude": ("id", [250.0]), "Latitude": ("id", [40.0]), "alt": ("id", [1000.0], {"units": "ft"})}
    return xr.Dataset(
        {"tasmax": (("time", "id"), np.array(values, float)[:, None], attributes)},
        {"time": time, "id": ["007"], **place},
    )


def test_cf_names_units_and_calendars():
    stations = sg.read_stations(dataset([273.15, 283.15], units="K").convert_calendar("noleap"))
    assert stations["tmax"].to_numpy().tolist() == [[0, 10]]
    assert [stations[name].item() for name in ("station_id", "lon", "elevation")] == ["007", -110, 304.8]
    assert sg.read_stations(dataset([50, 32]), units="F")["tmax"].to_numpy().tolist() == [[10, 0]]
    refusals = {
        "Give --units": dataset([50]),
        "look like degF": dataset(range(40, 90), units="degC"),
        "monthly": dataset([5] * 24, "MS", units="degC"),
        "several values a day": dataset([5] * 48, "h", units="degC"),
    }
    for message, source in refusals.items():
        with pytest.raises(sg.InputError, match=message):
            sg.read_stations(source)


def test_an_isolated_value_is_masked(rng):
    values = rng.normal(10, 4, 3000)
    values[100] = 45
    assert np.flatnonzero(sg.read_stations(dataset(values, units="degC"))["tmax"].isnull()).tolist() == [100]


def test_real_records_match_a_plain_reading(shared):
    path = shared / "data" / "formats" / "ghcnd" / "RSM00030710.dly.gz"
    with gzip.open(path, "rt") as file:
        days = [(x[11:17], k + 1, x[21 + 8 * k : 29 + 8 * k]) for x in file if x[17:21] == "TAVG" for k in range(31)]
    expected = {f"{month}{day:02}": int(f[:5]) / 10 for month, day, f in days if f[:5] != "-9999" and f[6] == " "}
    found = sg.read_stations(path, quality_control=False)["tmean"][0].to_series().dropna()
    assert dict(zip(found.index.strftime("%Y%m%d"), found, strict=True)) == expected
    # This record has the second half of one November twice, which NOAA's checks passed.
    lost = found.index.difference(sg.read_stations(path)["tmean"][0].to_series().dropna().index)
    assert lost.strftime("%Y").tolist() == ["1995"] * 19 + ["1996"] * 19
    np.testing.assert_array_equal(found["1995-11-12":"1995-11-30"], found["1996-11-12":"1996-11-30"])
