"""The user's own tables: what a header says, what is left out, and what is refused."""

import gzip
import io
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import spatialgh as sg
from spatialgh.geo.places import read_places
from spatialgh.stations import source, tabular
from spatialgh.stations.read import gather
from spatialgh.stations.report import report
from tests.stations.values import notes, place, values


@pytest.mark.parametrize(
    ("label", "cell"),
    [
        ("Tmax (°F)", "50"),
        ("Tmax ºF", "50"),
        ("max temp, °C", "10"),
        ("TX [0.1 °C]", "100"),
        ("tmax (tenths of degC)", "100"),
        ("tmax (°C*10)", "100"),
        ("tmax (tenths of degrees F)", "500"),
        ("tmax_degK", "283.15"),
        ("Maximum temperature in Celsius", "10"),
        ("tmax (raw, °F)", "50"),
        ("tmax (℉)", "50"),
        ("TmaxF", "50"),
        ("TMAXF", "50"),
        ("MaxTempDegF", "50"),
    ],
)
def test_a_headers_unit_wins_over_the_option(read, label, cell):
    assert values(read({"a.csv": f"date;{label}\n2003-05-01;{cell}\n"}, units="K")) == {"a": [10]}


def test_a_line_of_units_counts_as_the_header(read):
    stations = read({"a.csv": "date,tmax,lon,lat,alt\n,°F,°W,°N,ft\n2003-05-01,50,100,40,1000\n"})
    assert (values(stations), place(stations)) == ({"a": [10]}, [-100, 40, 304.8])


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("Longitude (degrees west),Latitude (degrees south)", "70.5,33.5"),
        ("lon_W,lat_S", "70.5,33.5"),
        ("Long °W,Lat °S", "70.5,33.5"),
        ("longitude (west negative),latitude (N/S)", "-70.5,-33.5"),
        ("lon (°E),lat (°N)", "289.5,-33.5"),
        ("lon (deg-W),lat (deg - S)", "70.5,33.5"),
        ("lon (+W/-E),lat (N- S+)", "70.5,33.5"),
        ("lon (west positive; east negative),lat (north negative)", "70.5,33.5"),
        ("lon (E/W +/-),lat (N/S; negative for south)", "-70.5,-33.5"),
        ("lon (-W),lat (-90 to 90 N)", "-70.5,-33.5"),
        ("LonW,LatS", "70.5,33.5"),
    ],
)
def test_a_headers_direction_counts_for_stations_and_sites(read, header, cells):
    stations = read({"a.csv": f"{header},date,tmax_C\n{cells},2003-05-01,5\n"})
    assert place(stations)[:2] == [-70.5, -33.5]
    sites = read_places("in/a.csv", [])
    assert [sites["lon"].item() % 360, sites["lat"].item()] == [289.5, -33.5]


@pytest.mark.parametrize("header", ["tmax (adj),tmax (C)", "tmax [old],TX", "tmax_n,tmax", "tx,tmax"])
def test_the_plainest_name_wins_and_the_other_is_named(read, header):
    stations = read({"a.csv": f"date,{header}\n2003-05-01,1,2\n"}, units="degC")
    assert values(stations) == {"a": [2]}
    assert f"not used: {header.split(',')[0]}" in notes(stations)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("date,tmax (old),tmax (new)\n2003-05-01,1,2\n", "more than one column for tmax"),
        ("date,tmax,TMAX\n2003-05-01,1,2\n", "more than one column for tmax"),
        ("date,tmax\n2003-05,1\n2003-06,2\n", "monthly"),
        ("date,tmax\nMay 2003,1\n", "monthly"),
        ("date,tmax\n3654,1\n3655,2\n", "serial number"),
        ("year,month,tmax\n2003,5,1\n", "monthly.*columns are: year, month, tmax"),
        ("date,tmax\n" + "".join(f"2003-{month:02}-15,{month}\n" for month in range(1, 9)), "monthly"),
        ("year,month,day,hour,tmax\n" + "".join(f"2003,5,1,{k},{k}\n" for k in range(9)), "several values a day"),
        ("ort,date,tmax\n" + "".join(f"P{k},2003-05-01,{k}\n" for k in range(9)), "must be station_id.*ort"),
        ("Tag;Hoch;Tief\n2003-05-01;1;2\n", "columns are: Tag, Hoch, Tief.*--columns"),
        ("date tmax tmin\n2003-05-01 5 1\n2003-05-02 4\n", "Line 3 .* 2 values under 3"),
        ("date,tmax_C,lon (W),lat\n2003-05-01,1,-70,30\n", "direction may be given twice"),
        ("id,date,tmax_C\n7.25E+10,2003-05-01,1\n", "rounded a station's id"),
        ('date,tmax_C\n2003-05-01,"1\n2003-05-02,2\n', "quotation mark"),
        (
            "date,tmax_C,tmax_qc\n" + "".join(f"2003-05-{k:02},{k},ok\n" for k in range(1, 29)),
            "100% of tmax is flagged",
        ),
        ("date,TX_C,QTX\n" + "".join(f"2003-05-{k:02},{k},{k % 5}\n" for k in range(1, 31)), "80% of tmax is flagged"),
        ("date,tmax_C\n13/5/2546,30\n14/5/2546,31\n", "row 2, 3 has a date in the year 2546"),
        ("date,tmax_C\n2003-05-01,30\n0203-05-02,31\n", "row 3 has a date in the year 203"),
        ("date,tmax_C\n01/05/2003 UTC,30\n13/05/2003 UTC,31\n", "is not a date"),
        ("YEAR,DOY,tmax_C\n2003,1,5\n2003,2,6\n", "counts the days of the year"),
        (f"year,month,{','.join(map(str, range(1, 32)))}\n2003,1{',5' * 31}\n", "a column for each day"),
    ],
)
def test_a_refusal_names_the_deepest_cause(read, text, message):
    with pytest.raises(sg.InputError, match=message):
        read({"a.csv": text}, "a.csv")


def test_columns_maps_any_header_element_or_variable(read):
    files = {
        "datos.csv": "estación;Fecha;Máx, abrigo (°F);tmax\nA;13/05/2003;50;99\n",
        "largo.csv": "estación;Fecha;clase;valor\nB;13/05/2003;ALTA;7\nB;13/05/2003;lluvia;traza\n",
        "sitios.csv": "código;x;y\nA;-3,5;40,5\n",
    }
    columns = "station_id=estación,station_id=código,date=FECHA,tmax=Máx, abrigo,tmax=alta,element=clase,value=valor"
    stations = read(files, columns=f"{columns},lon=x,lat=y", units="degC")
    assert (values(stations), place(stations)[:2]) == ({"A": [10], "B": [7]}, [-3.5, 40.5])
    dataset = xr.Dataset({"alta": ("time", [4.0], {"units": "degC"}), "tmax": ("time", [9.0])})
    dataset["time"] = pd.to_datetime(["2003-05-01"])
    assert sg.read_stations(dataset, columns={"tmax": "alta"})["tmax"].item() == 4


@pytest.mark.parametrize(
    ("columns", "message"), [("tmax=tmax_ad", "No file .* 'tmax_ad'"), ({"fecha": "date"}, "NAME=HEADER")]
)
def test_a_mistaken_mapping_is_refused(read, columns, message):
    with pytest.raises(sg.InputError, match=message):
        read({"a.csv": "date,tmax,tmax_adj\n2003-05-01,1,2\n"}, columns=columns, units="degC")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "mac-roman"])
def test_another_encoding_is_refused_until_it_is_named(read, encoding):
    text = "id,date,tmax_C\nÅs,2003-05-01,1\nÄs,2003-05-01,2\n"
    with pytest.raises(sg.InputError, match="--encoding"):
        read({"a.csv": text.encode(encoding)})
    assert values(read({}, encoding=encoding)) == {"Ås": [1], "Äs": [2]}
    with pytest.raises(sg.InputError, match="encoding"):
        read({"a.csv": text}, encoding=encoding)


@pytest.mark.parametrize(
    "text",
    [
        "      date   tmax   tmin\n2003-05-01   15.0    2.0\n2003-05-02           3.0\n2003-05-03   17.0\n",
        "date        tmax  tmin\n----------  ----  ----\n2003-05-01  15    2\n2003-05-02        3\n2003-05-03  17\n",
    ],
)
def test_blanks_in_aligned_text_keep_their_columns(read, text):
    stations = read({"a.txt": text}, units="degC")
    np.testing.assert_array_equal([stations["tmax"][0], stations["tmin"][0]], [[15, np.nan, 17], [2, 3, np.nan]])


def test_minus_99_is_a_value_in_tenths_only(read):
    text = "date,tmin\n2003-01-01,-99\n2003-01-02,-99.9\n2003-01-03,-9999\n2003-01-04,5\n"
    assert values(read({"a.csv": text}, units="0.1degC"), "tmin") == {"a": [-9.9, 0.5]}
    assert values(read({}, units="degF"), "tmin") == {"a": [-15]}


def test_flags_find_a_column_that_has_a_unit(read):
    assert values(read({"a.csv": "date,Tmax (°C),tmax_qflag\n2003-05-01,1,X\n2003-05-02,2,\n"})) == {"a": [2]}


def test_everything_that_is_left_out_is_named(read):
    rows = "A,2003-05-01,1,0\n,2003-05-01,2,0\nB,2003-05-01,-999,0\n#B,2003-05-02,4,0\nA,2004-05-02,5,0\n"
    files = {
        "a.csv": f"Our data\nid,date,tmax_C,rain\n{rows}Total,,12,0\n",
        "places.csv": "id,lon,lat\nA,40,140\nZ,1,2\n",
        "other.csv": "quand;chaud\n2003-05-01;3\n",
        "photo.png": b"\x89PNG\0\0",
        ".cache": "",
    }
    told = report(read(files, years=2003))
    for words in [
        "without a station were left out: in/a.csv [1]",
        "line 6, 8",
        "not used: rain",
        "missing value, such as -9999, were left out: tmax [1]",
        "outside the years were left out: tmax [1]",
        "no value in the period: B",
        "may be swapped or projected: A",
        "places.csv (Z)",
        "other.csv has no column that is known as a date. Its columns are: quand, chaud",
        "photo.png is not text",
        ".cache is hidden",
        "above a header were passed over: in/a.csv [1]",
    ]:
        assert words in told
    with pytest.warns(sg.DataWarning, match="other.csv"):
        sg.read_stations("in/a.csv", "in")


def test_an_earlier_output_is_read_only_if_it_is_alone_or_named(read, tmp_path):
    earlier = read({"a.csv": "id,date,tmax_C\nA,2003-05-01,1\nB,2003-05-01,2\n"})
    earlier.to_netcdf("in/all.nc")
    stations = read({"a.csv": "id,date,tmax_C\nA,2003-05-01,3\n"})
    assert values(stations) == {"A": [3]}
    assert "all.nc is an earlier output" in notes(stations)
    (tmp_path / "in" / "a.csv").unlink()
    assert values(read({})) == {"A": [1], "B": [2]}


def test_archives_in_archives_and_linked_folders(read, tmp_path):
    book, inner = io.BytesIO(), io.BytesIO()
    pd.DataFrame({"date": ["2003-05-01"], "W": [3]}).to_excel(book, sheet_name="Tmax", index=False)
    with zipfile.ZipFile(inner, "w") as archive:
        archive.writestr("x.csv.xz", lzma.compress(b"date,tmax\n2003-05-01,1\n"))
        archive.writestr("book.xlsx", book.getvalue())
    read({"all.zip.gz": gzip.compress(inner.getvalue())}, units="degC")
    (tmp_path / "far").mkdir()
    (tmp_path / "far" / "y.csv").write_text("date,tmax\n2003-05-01,2\n")
    (tmp_path / "in" / "link").symlink_to(tmp_path / "far")
    (tmp_path / "far" / "loop").symlink_to(tmp_path / "in")
    assert values(read({}, units="degC")) == {"x": [1], "W": [3], "y": [2]}


def test_parquet_whole_indexed_or_split_into_folders(tmp_path):
    table = pd.DataFrame({"station": ["07", "07", "B"], "date": pd.to_datetime(["2003-05-01", "2003-05-02"] * 2)[:3]})
    table["tmax"] = np.array([1.5, -99.9, 3], np.float32)
    table.to_parquet(tmp_path / "a.parquet")
    table.set_index(["station", "date"]).to_parquet(tmp_path / "b.parquet")
    table.assign(date=table["date"].dt.date).to_parquet(tmp_path / "c", partition_cols=["station"])
    for name in ("a.parquet", "b.parquet", "c"):
        assert values(sg.read_stations(tmp_path / name, units="degC")) == {"07": [1.5], "B": [3]}


@pytest.mark.filterwarnings("ignore::spatialgh.DataWarning")
@given(st.integers(0, 2**32 - 1), st.integers(20, 900), st.booleans(), st.booleans())
def test_a_table_reads_the_same_in_pieces_of_any_size(tmp_path_factory, seed, size, long, shuffled):
    rng = np.random.default_rng(seed)
    truth = rng.normal(10, 5, (2, 3, 14)).round(1)
    index = pd.MultiIndex.from_product([["A", "B", "C"], pd.date_range("2003-05-01", periods=14)], names=["id", "date"])
    table = pd.DataFrame({"tmax": truth[0].ravel(), "tmin": truth[1].ravel()}, index).reset_index()
    table = table.melt(["id", "date"], var_name="element") if long else table
    table = table.sample(frac=1, random_state=rng) if shuffled else table
    table["remark"] = rng.choice(["", "two\nlines", 'a "word"; more'], len(table))
    path = tmp_path_factory.getbasetemp() / "pieces.csv"
    table.to_csv(path, sep=";", decimal=",", date_format="%d/%m/%Y", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(source, "BLOCK_CHARACTERS", size)
        patch.setattr(tabular, "PIECE_CELLS", size)
        for given_as in (path, table):
            stations = gather([given_as], "degC", None)[0].sortby("station_id")
            np.testing.assert_array_equal([stations["tmax"], stations["tmin"]], truth)


@pytest.mark.parametrize(
    "labels",
    [
        ("West Longitude", "Station's latitude", "Feet", "TmaxF"),
        ("x_west", "y", "ElevFt", "HighF"),
        ("DegW", "North", "Height in feet above sea level", "Fahrenheit at most"),
    ],
)
def test_a_mapped_headers_own_words_count(read, labels):
    columns = dict(zip(("lon", "lat", "elevation", "tmax"), labels, strict=True))
    stations = read({"a.csv": f"date,{','.join(labels)}\n2003-05-01,100,40,1000,50\n"}, columns=columns, units="degC")
    assert (values(stations), place(stations)) == ({"a": [10]}, [-100, 40, 304.8])


@pytest.mark.parametrize(
    ("header", "row", "expected"),
    [
        ("lon,,lat,", "70.5,W,33,S", [-70.5, -33]),
        ("lon,lat,N/S,EW", "70.5,33,north,west", [-70.5, 33]),
        ("lat,lon,lat_dir,lon_dir", "33,-70.5,S,W", [-70.5, -33]),
        ("lat,lon,remark,source", "33,70.5,,S", [70.5, 33]),
    ],
)
def test_a_column_of_hemispheres_gives_the_signs(read, header, row, expected):
    assert place(read({"a.csv": f"date,tmax,{header}\n2003-05-01,10,{row}\n"}, units="degC"))[:2] == expected


def test_a_table_with_a_column_for_each_station_has_flags_and_no_twins(read):
    text = "date,A (°C),A_qc,B,q_B,Hull QC\n2003-05-01,1,0,2,1,3\n2003-05-02,4,X,5,,6\n"
    assert values(read({"tmax.csv": text}, units="degC")) == {"A": [1], "B": [5], "Hull QC": [3, 6]}
    with pytest.raises(sg.InputError, match="more than one column for A"):
        read({"tmax.csv": "date,A,B,A\n2003-05-01,1,2,3\n"}, units="degC")


@pytest.mark.parametrize("row", ["A,Ayr,2003-05-01,17.3", "A,Ayr,TMAX,20030501,173", "A,Ayr,x,2003,5,1,173"])
def test_the_notes_never_quote_a_row_of_values(read, row):
    told = notes(read({"a.csv": "date,tmax_C\n2003-05-01,1\n", "b.csv": f"{row}\n{row}\n"}))
    assert "no header" in told
    assert "17" not in told


MONTHS = "".join(f"M,2003-{month:02}-15,{month}\n" for month in range(1, 9))


@pytest.mark.parametrize("paths", [(), ("a.csv", "b.csv")])
@pytest.mark.parametrize(
    "monthly",
    [
        f"id,date,tmax\n{MONTHS}",
        f"id,date,tmax_C\n{MONTHS}A,2003-05-01,1\n",
        "date,tmax\n2003-05,1\n2003-06,2\n",
        "year,month,tmax\n2003,5,1\n",
    ],
)
def test_monthly_data_among_daily_ones_are_left_out_and_named(read, monthly, paths):
    stations = read({"a.csv": "id,date,tmax_C\nA,2003-05-01,1\n", "b.csv": monthly}, *paths)
    assert values(stations) == {"A": [1]}
    assert any("monthly" in line and "b.csv" in line for line in notes(stations).splitlines())


def test_hidden_members_and_empty_sheets_are_passed_over(read):
    book, packed = io.BytesIO(), io.BytesIO()
    with pd.ExcelWriter(book) as writer:
        pd.DataFrame({"date": ["2003-05-01"], "tmax": [3]}).to_excel(writer, index=False)
        pd.DataFrame().to_excel(writer, sheet_name="Sheet2")
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("data\\ayr.xlsx", book.getvalue())
        archive.writestr("data\\._X.dly", b"\0\5\26\7")
        archive.writestr(".old/Y.dly", b"\0\5\26\7")
        archive.writestr(".ipynb_checkpoints/bray.csv", "date,tmax\n2003-05-01,1\n")
    assert values(read({"all.zip": packed.getvalue()}, units="degC")) == {"ayr": [3]}


def test_monthly_netcdf_and_frames_are_left_out_too(read):
    edges = np.array([["2003-05-01", "2003-06-01"]], "datetime64[s]")
    monthly = xr.Dataset({"tmax": ("time", [5.0]), "ends": (("time", "two"), edges)}, {"time": edges[:, 0]})
    monthly["time"].attrs["bounds"], monthly["time"].encoding["units"] = "ends", "days since 2003-01-01"
    read({"b.csv": "date,tmax_C\n2003-05-01,1\n"})
    monthly.to_netcdf("in/a.nc")
    with pytest.warns(sg.DataWarning, match=r"a\.nc has monthly.*DataFrame.*monthly"):
        stations = sg.read_stations("in", pd.DataFrame({"year": [2003], "month": 5, "tmax": 5}))
    assert values(stations) == {"b": [1]}


DAYS = pd.date_range("2003-01-01", "2003-12-31")


def dated(spellings):
    return {"a.csv": "date,tmax_C\n" + "".join(f"{date},{k % 37}\n" for k, date in enumerate(spellings))}


@pytest.mark.parametrize("form", ["%a %d/%m/%Y", "%A %m/%d/%Y", "%a %d.%m.%Y", "%A %d %B %Y"])
def test_a_weekday_before_a_date_changes_nothing(read, form):
    stations = read(dated(DAYS.strftime(form)), quality_control=False)
    assert stations["tmax"][0].to_numpy().tolist() == [k % 37 for k in range(365)]


@pytest.mark.parametrize(("early", "late"), [("%Y-%d-%m", "%d/%m/%Y"), ("%m/%d/%Y", "%d/%m/%Y"), ("%Y-%d-%m", "%F")])
@pytest.mark.parametrize("days", [DAYS, DAYS[::-1], DAYS[:31]])
def test_dates_that_a_spreadsheet_has_half_converted_are_refused(read, early, late, days):
    with pytest.raises(sg.InputError, match="day and month are exchanged"):
        read(dated(day.strftime(early if day.day <= 12 else late) for day in days))


def test_dates_that_were_sorted_as_text_are_read(read):
    assert read(dated(sorted(DAYS.strftime("%d/%m/%Y"))), quality_control=False)["tmax"].count() == 365


@pytest.mark.parametrize("row", ["a;10,523;45,512;1.524", "a;10.523;45.512;1,524", "a;10,523;45,512;1524"])
def test_degrees_have_no_thousands(read, row):
    stations = read({"a.csv": "date,tmax_C\n2003-05-01,10\n", "s.csv": f"station_id;lon;lat;elevation\n{row}\n"})
    assert place(stations) == [10.523, 45.512, 1524]
