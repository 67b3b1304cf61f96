"""Station files that use the CF conventions in full, written with the NetCDF library itself."""

import netCDF4
import numpy as np
import pandas as pd
import pyproj
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import spatialgh as sg
from spatialgh.stations import cf
from spatialgh.stations.conventions.flags import verdict
from spatialgh.stations.heights import in_metres
from spatialgh.stations.source import Options

SERIES = ("station", "time")
MAXIMUM = {"units": "degC", "standard_name": "air_temperature", "cell_methods": "area: point time: maximum"}
VALUES = np.array([[3.0, 4, 5, 6], [13, 14, 15, 16]])
GOOD_OR_BAD = {"flag_values": [0, 1], "flag_meanings": "good bad"}
BASE = {
    "time": (("time",), np.arange(4.0), {"units": "days since 1995-03-10"}),
    "code": (("station",), np.array(["A", "B"]), {"cf_role": "timeseries_id"}),
    "highest": (SERIES, VALUES, MAXIMUM),
}


@pytest.fixture
def read(tmp_path):
    """Reads a file with the variables of BASE, and those that are given in their place. Values are stored as given."""

    def read(decode_times=True, units=None, **variables):
        with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
            for name, (dims, values, about) in ((k, v) for k, v in (BASE | variables).items() if v):
                values, about = np.asarray(values), dict(about)
                for dim, size in zip(dims, values.shape, strict=True):
                    if dim not in file.dimensions:
                        file.createDimension(dim, size)
                variable = file.createVariable(name, values.dtype, dims, fill_value=about.pop("_FillValue", None))
                variable.set_auto_maskandscale(False)
                variable[...] = values
                variable.setncatts(about)
        with xr.open_dataset(tmp_path / "a.nc", decode_times=decode_times) as dataset:
            return cf.read_dataset(dataset, "a.nc", Options(units))

    return read


def passed(contents, row=0):
    series = contents.series[row]
    return series.values[~series.flagged].tolist()


def first_day(contents):
    return str(contents.series[0].days[0].astype("datetime64[D]"))


def told(contents, word, minor=None):
    return any(word in f"{note.reason} {note.name}" and minor in (None, note.minor) for note in contents.notes)


def bounded(stamp, start, end, calendar="standard", step=24):
    hours, about = step * np.arange(4.0), {"units": "hours since 1995-03-10", "calendar": calendar, "bounds": "edges"}
    return {"time": (("time",), hours + stamp, about), "edges": (("time", "two"), hours[:, None] + [start, end], {})}


@pytest.mark.parametrize("calendar", ["standard", "noleap"])
@pytest.mark.parametrize("decode_times", [True, False])
@pytest.mark.parametrize(
    ("hours", "day"),
    [
        ((24, 0, 24), 10),
        ((33, 9, 33), 10),
        ((36, 12, 36), 10),
        ((18, 18, 42), 11),
        ((18, 18, 30), 11),
        ((0, 24, 0), 10),
    ],
)
def test_a_value_belongs_to_the_day_that_holds_most_of_its_bounds(read, hours, day, calendar, decode_times):
    contents = read(decode_times, **bounded(*hours, calendar))
    assert first_day(contents) == f"1995-03-{day}"
    assert np.diff(contents.series[0].days).tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("length", "step", "message"), [(720, 720, "monthly"), (1, 24, "several"), (168, 168, "7-day")]
)
def test_bounds_show_data_that_are_not_daily(read, length, step, message):
    with pytest.raises(sg.InputError, match=message):
        read(**bounded(0, 0, length, step=step))


@pytest.mark.parametrize("calendar", ["standard", "noleap"])
@pytest.mark.parametrize("decode_times", [True, False])
@pytest.mark.parametrize("hour", [0, 23])
@pytest.mark.parametrize("zone", ["00:00:00 +10:00", "00:00:00 -7", "00:00 +0530", "00:00 UTC", "0:0:0 +10", "+10:00"])
def test_a_time_zone_does_not_move_the_day(read, zone, hour, decode_times, calendar):
    about = {"units": f"hours since 1995-03-10 {zone}", "calendar": calendar}
    assert first_day(read(decode_times, time=(("time",), hour + 24 * np.arange(4), about))) == "1995-03-10"


def test_the_hour_of_the_maximum_is_not_its_time_axis(read):
    assert first_day(read(when=(SERIES, VALUES, {"units": "days since 1970-01-01"}))) == "1995-03-10"


@pytest.mark.parametrize(
    ("name", "codes", "about", "kept"),
    [
        ("q", [1, 2, 3, 4], {"flag_values": [1, 2, 3, 4], "flag_meanings": "pass not_evaluated suspect fail"}, [3, 4]),
        ("q", [0, 1, 1, 0], {"flag_values": [0, 1], "flag_meanings": "bad_data good_data"}, [4, 5]),
        ("q", [0, 1, 2, 3], {"flag_masks": [1, 2], "flag_meanings": "estimated sensor_fault"}, [3, 4]),
        (
            "q",
            [1, 6, 9, 5],
            {"flag_masks": [3, 3, 12], "flag_values": [1, 2, 8], "flag_meanings": "ok bad dusk"},
            [3, 5, 6],
        ),
        ("highest_flag", [1, 2, 1, 2], {"flag_values": [1, 2], "flag_meanings": "glass platinum"}, [3, 4, 5, 6]),
        ("highest_qc", [0, 7, 0, 8], {"flag_values": [0, 7, 8], "flag_meanings": "passed streak infilled"}, [3, 5, 6]),
        (
            "q",
            np.int8([0, -56, 0, 0]),
            GOOD_OR_BAD | {"flag_values": np.int8([0, -56]), "_Unsigned": "true"},
            [3, 5, 6],
        ),
        ("q", [0, 1, 0, 0], GOOD_OR_BAD | {"_FillValue": 1}, [3, 5, 6]),
        ("highest_qc", [0, 7, 0, 0], GOOD_OR_BAD, [3, 5, 6]),
        ("highest_qc", [0, 2, 0, 0], {}, [3, 5, 6]),
        ("highest_qc", ["NA", "X", " ", "0"], {}, [3, 5, 6]),
        ("highest_qc", [0, 2, np.nan, 0], {}, [3, 5, 6]),
        ("q", [0, 2, 0, 0], {"standard_name": "quality_flag"}, [3, 5, 6]),
        ("q", [24, 24, 23, 24], {"standard_name": "air_temperature number_of_observations"}, [3, 4, 5, 6]),
        ("q", ["G", "G", "X", "G"], {"flag_values": "G X", "flag_meanings": "good rejected"}, [3, 4, 6]),
    ],
)
def test_flags_mask_by_their_meanings(read, name, codes, about, kept):
    contents = read(
        highest=(SERIES, VALUES, MAXIMUM | {"ancillary_variables": name}), **{name: (("time",), codes, about)}
    )
    assert passed(contents) == kept
    assert told(contents, f"{name} in a.nc")


def test_meanings_are_judged_by_whole_words():
    assert {verdict(word) for word in ("no_errors", "probably_good", "QualityOK", "not_suspect")} == {"good"}
    assert {verdict(word) for word in ("not_valid", "outside_valid_range", "do_not_use", "probablyBad")} == {"bad"}
    assert {verdict(word) for word in ("no_qc_performed", "error_corrected", "not_validated")} == {"neutral"}
    assert {verdict(word) for word in ("passed_outlier_check", "spike_test_passed", "error_free")} == {"good"}
    assert {verdict(word) for word in ("failed_spike_test", "did_not_pass_spike_test")} == {"bad"}
    assert verdict("not_missing") == "neutral"
    assert {verdict(word) for word in ("badajoz", "compass", "south")} == {"unknown"}


@pytest.mark.parametrize(
    "limits",
    [
        {"valid_range": np.int16([40, 50])},
        {"valid_min": np.int16(40), "valid_max": np.int16(50)},
        {"valid_range": np.float32([277.15, 278.15])},
    ],
)
def test_the_valid_range_of_packed_values(read, limits):
    packing = {"units": "K", "scale_factor": np.float32(0.1), "add_offset": np.float32(273.15)}
    contents = read(highest=(SERIES, np.int16(10 * VALUES), MAXIMUM | packing | limits))
    assert passed(contents) == pytest.approx([4, 5], abs=1e-3)
    assert told(contents, "6 values", minor=False)


@pytest.mark.parametrize("kind", ["i2", "i4", "f4", "f8"])
def test_what_was_never_written_is_missing(read, kind):
    values = (1000 * VALUES).astype(kind)
    values[0, 1] = netCDF4.default_fillvals[kind]
    assert passed(read(highest=(SERIES, values, MAXIMUM | {"scale_factor": 0.001}))) == [3, 5, 6]


def test_the_files_units_win_and_the_user_is_told(read):
    contents = read(units="degF")
    assert passed(contents) == [3, 4, 5, 6]
    assert told(contents, "--units degF was not applied", minor=False)
    assert not told(read(units="degC"), "--units")
    other = (SERIES, VALUES, MAXIMUM | {"units": "0.01 degC"})
    assert told(read(units="degC", highest=other), "0.01 degC", minor=False)
    with pytest.raises(sg.InputError, match=r"is in '0\.01 degC'"):
        read(highest=other)


@pytest.mark.parametrize(
    ("times", "about", "cause"),
    [
        (np.arange(9), {"units": "months since 1995-01-01"}, "monthly data"),
        (pd.date_range("1995", periods=9, freq="MS"), {}, "monthly"),
        (19950101.5 + np.arange(9), {"units": "day as %Y%m%d.%f"}, "no dates"),
    ],
)
def test_times_are_named_as_the_cause_before_units(times, about, cause, tmp_path):
    xr.Dataset({"tmax": ("time", np.arange(9.0))}, {"time": ("time", times, about)}).to_netcdf(tmp_path / "a.nc")
    with pytest.raises(sg.InputError, match=cause):
        sg.read_stations(tmp_path / "a.nc")


def test_several_candidates(read):
    other = (SERIES, VALUES + 1, MAXIMUM)
    with pytest.raises(sg.InputError, match="highest, raw"):
        read(raw=other)
    for name in ("tmax", "tasmax"):
        contents = read(**{name: other})
        assert passed(contents) == [4, 5, 6, 7]
        assert told(contents, "highest", minor=False)
    assert passed(read(tasmax=other, tmax=(SERIES, VALUES + 2, {"units": "degC"}))) == [5, 6, 7, 8]


@pytest.mark.parametrize(
    ("name", "about", "role"),
    [
        ("tas", {"cell_methods": "time: minimum"}, "tmin"),
        ("t2", {"cell_methods": "time: mean (interval: 1 hour) time: minimum"}, "tmin"),
        ("t2", {"cell_methods": "lat: time: mean"}, "tmean"),
        ("t2", {"cell_methods": "time: mean_absolute_value"}, None),
        ("t2", {"cell_methods": "time: mean", "units_metadata": "temperature: difference"}, None),
        ("tas", {"cell_methods": "time: point"}, None),
        ("tg", {"standard_name": "soil_temperature"}, None),
        ("tn", {"standard_name": "air_temperature standard_error"}, None),
    ],
)
def test_attributes_say_which_temperature_it_is(read, name, about, role):
    contents = read(**{name: (SERIES, VALUES - 3, MAXIMUM | about)})
    assert {series.variable for series in contents.series} - {"tmax"} == {role} - {None}
    assert told(contents, f"{name} in a.nc")


def test_places_by_their_attributes(read):
    contents = read(
        highest=(("station", "level", "time"), VALUES[:, None], MAXIMUM),
        a=(("station",), [3.5, 4.5], {"units": "degrees_west"}),
        b=(("station",), [50.0, 99.0], {"units": "degreeN", "valid_max": 90.0}),
        height=((), 2.0, {"units": "m"}),
        c=(("station",), [1000 * 9.80665, 0], {"units": "m**2 s**-2", "standard_name": "surface_geopotential"}),
    )
    np.testing.assert_allclose(contents.places[0][["lon", "lat", "elevation"]], [[-3.5, 50, 1000], [-4.5, np.nan, 0]])


def test_stations_in_a_projection(read):
    x, y = pyproj.Transformer.from_crs(4326, 27700, always_xy=True).transform([-1.0, -3.0], [52.0, 55.0])
    contents = read(
        highest=(SERIES, VALUES, MAXIMUM | {"grid_mapping": "osgb"}),
        osgb=((), 0, pyproj.CRS(27700).to_cf()),
        e=(("station",), x, {"standard_name": "projection_x_coordinate", "units": "m"}),
        n=(("station",), y, {"standard_name": "projection_y_coordinate", "units": "m"}),
    )
    np.testing.assert_allclose(contents.places[0][["lon", "lat"]], [[-1, 52], [-3, 55]], atol=1e-6)


@given(st.lists(st.sampled_from(["", "a", "a#2", "b", None]), min_size=1, max_size=6), st.booleans())
def test_distinct_stations_never_merge(ids, located):
    count = len(ids)
    data = xr.Dataset(
        {"tmax": (SERIES, np.arange(count)[:, None] + np.zeros(2), {"units": "degC"})},
        {"time": pd.date_range("2001", periods=2), "station_id": ("station", np.array(ids, object))},
    )
    data = data.assign_coords(lon=("station", np.arange(count) / 99), lat=45.0) if located else data
    assert sg.read_stations(data)["tmax"][:, 0].values.tolist() == list(range(count))


@pytest.mark.parametrize("numbers", [{}, {"station": [0, 1]}])
def test_stations_without_ids_are_known_by_their_place(numbers):
    def part(year, north):
        coords = {"time": pd.date_range(year, periods=4), "lon": ("station", [7, 8]), "lat": north, **numbers}
        return xr.Dataset({"tmax": (SERIES, VALUES, {"units": "degC"})}, coords)

    assert sg.read_stations(part("2001", 46), part("2002", 46), part("2001", 46.1)).sizes["station"] == 4


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_names_are_not_garbled(read, encoding):
    letters = np.array([name.encode(encoding) for name in ("Tromsø", "Tromså")], "S8").view("S1").reshape(2, 8)
    contents = read(code=(("station", "letter"), letters, {"cf_role": "timeseries_id"}))
    assert contents.places[0].index.tolist() == ["Tromsø", "Tromså"]
    assert told(contents, "Latin-1") == (encoding == "latin-1")


def test_ragged_values_without_a_station_are_counted(read):
    ragged = {"time": (("obs",), [0, 1, 0, 1], BASE["time"][2]), "highest": (("obs",), VALUES[0], MAXIMUM)}
    contents = read(**ragged, owner=(("obs",), [0, 0, 1, 5], {"instance_dimension": "station"}))
    assert told(contents, "1 values", minor=False)
    with pytest.raises(sg.InputError, match="counts"):
        read(**ragged, size=(("station",), [2, 3], {"sample_dimension": "obs"}))


@pytest.mark.parametrize(
    ("metres", "units"),
    [
        (1, ["", "m", "Metres", "m a.s.l.", "masl", "m above sea level", "meters (MSL)", "m NAP", "gpm", "m ü. NN"]),
        (1200 / 3937, ["US_survey_foot", "US survey feet", "ftUS", "us-ft", "Foot_US"]),
        (0.3048, ["ft", "feet", "ft NAVD88", "international_foot"]),
        (0.1, ["dm", "0.1 m", "decimetres"]),
        (1 / 9.80665, ["m2 s-2", "m**2 s**-2", "m^2/s^2", "J kg-1"]),
    ],
)
def test_units_of_elevation(metres, units):
    for unit in units:
        np.testing.assert_allclose(
            in_metres([-1200 * (metres < 0.5), -999.9], unit), [-1200 * (metres < 0.5) * metres, np.nan], 1e-12
        )


@pytest.mark.parametrize("unit", ["hPa", "m s-1", "K", "1"])
def test_other_units_are_no_elevation(unit):
    with pytest.raises(sg.InputError, match="Elevations are in"):
        in_metres([1.0], unit)


def test_flags_keep_to_a_variable_that_the_user_names():
    temperatures = dict.fromkeys(("hoch", "tmax"), ("time", VALUES[0], MAXIMUM))
    flags = {"hoch_qc": ("time", [0, 1, 0, 0]), "tmax_qc": ("time", [1, 0, 0, 0])}
    data = xr.Dataset(temperatures | flags, {"time": pd.date_range("2001", periods=4)})
    with pytest.warns(sg.DataWarning, match="tmax_unused"):
        stations = sg.read_stations(data, columns={"tmax": "hoch"})
    np.testing.assert_array_equal(stations["tmax"][0], [3, np.nan, 5, 6])


@pytest.mark.parametrize("meaning", ["air_temperature_anomaly", "soil_temperature"])
def test_a_standard_name_that_gainsays_the_name_is_told(read, meaning):
    contents = read(highest=None, tmax=(SERIES, VALUES, {"units": "degC", "standard_name": meaning}))
    assert [note.name for note in contents.notes if not note.minor] == [f"tmax in a.nc ({meaning})"]


@pytest.mark.parametrize("form", ["NETCDF3_CLASSIC", "NETCDF3_64BIT", "NETCDF3_64BIT_DATA"])
@pytest.mark.parametrize("unlimited", [[], ["time"]])
def test_a_classic_file_that_was_cut_short_is_refused(tmp_path, form, unlimited):
    path, time = tmp_path / "a.nc", pd.date_range("2001-01-01", periods=200)
    stations = xr.Dataset({"tmax": ("time", np.linspace(1, 30, 200), MAXIMUM)}, {"time": time}, {"title": "Zürich"})
    stations.to_netcdf(path, format=form, engine="netcdf4", unlimited_dims=unlimited)
    assert sg.read_stations(path, quality_control=False)["tmax"].count() == 200
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(sg.InputError, match="cut short"):
        sg.read_stations(path)
