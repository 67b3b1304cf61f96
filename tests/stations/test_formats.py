"""Tables as people save them, publishers' formats, and CF's layouts."""

import os
import zipfile

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import spatialgh as sg

DATES = pd.date_range("2001-01-11", periods=4)
TABLE = pd.DataFrame({"station": np.repeat(["007", "B"], 4), "date": np.tile(DATES, 2)})
TABLE = TABLE.assign(tmax=[1.5, 2.0, np.nan, 4.5, 11.0, 12.5, 13.0, 14.5], tmin=np.arange(8) - 9.5)
PLACES = "Our stations\n\nID;Name;Longitude;Latitude;Elevation (ft)\n7;First;350,5;50,25;1000\nB;;8;47;\n"


def assert_read(stations, names=("tmax", "tmin")):
    assert stations["station_id"].to_numpy().tolist() == ["007", "B"]
    np.testing.assert_array_equal(stations["time"], DATES)
    for name in names:
        np.testing.assert_allclose(stations[name], TABLE[name].to_numpy().reshape(2, 4), atol=1e-3)


@given(
    separator=st.sampled_from(",;\t|"),
    comma=st.booleans(),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    title=st.sampled_from(["", "Daily values by date and station\n\n", "\ufeff", "# exported 2020-01-01\n"]),
    spelling=st.sampled_from(
        ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y%m%d", "%d %b %Y", "%Y-%m-%dT00:00:00"]
    ),
    missing=st.sampled_from(["", "NA", "-9999", "-99.9", "M"]),
    end=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    long=st.booleans(),
)
def test_any_spelling_of_a_table_reads_the_same(
    tmp_path_factory, separator, comma, case, title, spelling, missing, end, long
):
    table = TABLE.melt(["station", "date"], var_name="element") if long else TABLE
    options = {"sep": separator, "decimal": "," if comma else ".", "date_format": spelling, "lineterminator": end}
    text = table.rename(columns=case).to_csv(index=False, na_rep=missing.replace(".", options["decimal"]), **options)
    (path := tmp_path_factory.mktemp("table") / "data.txt").write_bytes((title + text).encode())
    assert_read(sg.read_stations(path, units="degC"))


def test_wide_sheets_frames_and_a_table_of_stations(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        for name in ("tmax", "tmin"):
            TABLE.pivot(index="date", columns="station", values=name).to_excel(
                book, sheet_name=name.title(), startrow=2
            )
        pd.DataFrame({"note": ["none"]}).to_excel(book, sheet_name="About")
    (tmp_path / "places.csv").write_text(PLACES)
    stations = sg.read_stations(tmp_path, units="C")
    assert_read(stations)
    np.testing.assert_allclose([stations["lon"], stations["elevation"]], [[-9.5, 8], [304.8, np.nan]])
    assert_read(sg.read_stations(TABLE.set_index(["station", "date"]), units="degC"))
    split = TABLE.assign(Year=2001, Month=1, Day=TABLE["date"].dt.day, tmax_F=TABLE["tmax"] * 1.8 + 32)
    assert_read(sg.read_stations(split.drop(columns=["date", "tmax", "tmin"])), ["tmax"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("date,tmax\n2001-01-01,50\n", "--units"),
        ("date,tmax (C)\n01/02/2001,5\n01/03/2001,5\n", "day or the month first"),
        ("date,tmax (C)\n2001-02-30,5\n", "not a date"),
        ("date,tmax (C)\n2001-01-01,warm\n", "not a number"),
        ("date,tmax (C)\n" + "".join(f"2001-{month:02},5\n" for month in range(1, 13)), "monthly"),
        ("date,tmax (C)\n" + "".join(f"2001-01-01 {hour:02}:00,5\n" for hour in range(9)), "several values a day"),
        ("date,A,B\n2001-01-01,5,6\n", "the variable in its file's"),
        ("date,element,value,units\n2001-01-01,TMAX,5,C\n2001-01-02,TMAX,50,F\n", "mixes the units"),
    ],
)
def test_what_is_ambiguous_is_refused(text, message, tmp_path):
    (tmp_path / "data.csv").write_text(text)
    with pytest.raises(sg.InputError, match=message):
        sg.read_stations(tmp_path / "data.csv")


PUBLISHED = {
    "ghcn": "XX000000001,20010111,TMAX,15,,,E,\nXX000000001,20010112,TMAX,20,,I,E,\n",
    "resaved": '"XX000000001";"20010112";"TMAX";"20";"";"I";"E"\r"XX000000001";"20010111";"tmax";"15";"";"";"E"\r',
    "ecad": "Words (STAID: 12)\n\n SOUID,    DATE,   TX, Q_TX\n 5,20010111,   15,    0\n 5,20010112,   20,    1\n",
    "dwd": "STATIONS_ID;MESS_DATUM;QN_4; TXK; TNK;eor\n  44;20010111;5; 1.5;-999;eor\n  44;20010112;5;-999;-999;eor\n",
    "ncei": 'STATION,DATE,TMAX_C,TMAX_C_ATTRIBUTES\n"X","2001-01-11","1.5",",,7"\n"X","2001-01-12","2",",I,7"\n',
}


@pytest.mark.parametrize("kind", PUBLISHED)
def test_publishers_units_and_flags(kind, tmp_path):
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.writestr("inside/data.txt", PUBLISHED[kind])
    assert sg.read_stations(tmp_path / "data.zip")["tmax"].to_series().dropna().tolist() == [1.5]


LISTS = [
    "XX000000001200101TMAX" + "   15  E" * 31 + "\n",
    "XX000000001  50.2500   -9.5000  304.8    FIRST\n",
    "STAID,STANAME   ,CN,      LAT,       LON,HGHT\n   12,FIRST     ,SE,+50:15:00,-009:30:00, 305\n",
    "Stations_id;Stationshoehe;Geogr.Breite;Geogr.Laenge;von;bis;Name\n 44; 305.0; 50.25; 9.5;19470101;;First\n",
]


@settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", 200)))
@given(
    st.sampled_from([*PUBLISHED.values(), *LISTS, TABLE.to_csv(), PLACES]),
    st.integers(0, 120),
    st.integers(0, 20),
    st.binary(max_size=6) | st.text('0123456789,;.-e" \n\t:', max_size=12).map(str.encode),
)
def test_damage_gives_an_error_or_possible_values(tmp_path_factory, text, start, length, insert):
    data, path = text.encode(), tmp_path_factory.getbasetemp() / "damaged.txt"
    path.write_bytes(data[:start] + insert + data[start + length :])
    try:
        stations = sg.read_stations(path, units="degC")
    except sg.InputError as error:
        assert len(str(error)) > 20
    else:
        assert not (np.abs(stations[[name for name in ("tmax", "tmin") if name in stations]].to_dataarray()) > 90).any()


@pytest.mark.parametrize("layout", ["contiguous", "indexed", "incomplete", "zarr"])
def test_cf_layouts(layout, tmp_path):
    rows, ids = TABLE.dropna(), ("station", ["007", "B"], {"cf_role": "timeseries_id"})
    rows = rows.sort_values("date") if layout == "indexed" else rows
    data = xr.Dataset({"tasmax": ("obs", rows["tmax"], {"units": "degC"}), "time": ("obs", rows["date"]), "name": ids})
    if layout == "indexed":
        data["index"] = "obs", (rows["station"] == "B").astype(int), {"instance_dimension": "station"}
    elif layout == "incomplete":
        padded = rows.assign(obs=rows.groupby("station").cumcount()).set_index(["station", "obs"]).to_xarray()
        data = xr.Dataset({"tasmax": padded["tmax"].assign_attrs(units="degC"), "time": padded["date"], "name": ids})
    else:
        data["size"] = "station", [3, 4], {"sample_dimension": "obs"}
    data["name"] = data["name"].astype(object)
    data.to_zarr(tmp_path / "data", consolidated=False) if layout == "zarr" else data.to_netcdf(tmp_path / "data")
    assert_read(sg.read_stations(tmp_path / "data"), ["tmax"])


@pytest.mark.parametrize(("calendar", "count"), [("360_day", 360), ("all_leap", 365), ("noleap", 365)])
def test_other_calendars_keep_their_place_in_the_year(calendar, count):
    time = xr.date_range("2001-01-01", "2002-01-01", calendar=calendar, use_cftime=True)[:-1]
    data = xr.Dataset({"tmax": ("time", np.linspace(0, 10, len(time)), {"units": "degC"})}, {"time": time})
    line = sg.read_stations(data)["tmax"][0].to_numpy()
    assert np.isfinite(line).sum() == count
    assert np.nanmax(np.abs(line - np.linspace(0, 10, 365))) < 0.04


def test_meteostats_bulk_files_are_known_by_name_and_shape(tmp_path):
    for name in ("10637.csv", "mine.csv"):
        (tmp_path / name).write_text("2001-01-11,0.5,-2.0,3.5,0.0,,,12.2,,1012.0,\n2001-01-12,,-1.0,,,,,,,,\n")
    stations = sg.read_stations(tmp_path)
    assert stations["station_id"].to_numpy().tolist() == ["10637"]
    assert [stations[name][0, 0] for name in ("tmean", "tmin", "tmax")] == [0.5, -2, 3.5]


@pytest.mark.parametrize("passed", [None, pd.NA, np.nan, 0.0, 0, " ", False])
def test_every_spelling_of_no_flag_keeps_its_value(passed):
    flags = np.array([passed, "X", passed, passed], object)
    table = pd.DataFrame({"date": DATES, "tmax": 5.0, "tmax_qflag": flags})
    dataset = xr.Dataset({"tmax": ("time", [5.0] * 4), "tmax_qflag": ("time", flags)}, {"time": DATES})
    for source in (table, dataset):
        np.testing.assert_array_equal(sg.read_stations(source, units="degC")["tmax"][0], [5, np.nan, 5, 5])


def test_a_dwd_header_may_be_in_any_case_and_order(tmp_path):
    (tmp_path / "a.txt").write_text(
        "mess_datum;tnk;Stations_ID;txk;eor\n20010111;-1.5;44;3.0;eor\n20010112;-999;44;4.0;eor"
    )
    stations = sg.read_stations(tmp_path)
    assert stations["station_id"].item() == "00044"
    np.testing.assert_array_equal([stations["tmax"][0], stations["tmin"][0]], [[3, 4], [-1.5, np.nan]])
