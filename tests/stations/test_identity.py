"""Which files are of one station, where it stands, and which of two values wins."""

import numpy as np
import pandas as pd
import pytest

import spatialgh as sg
from tests.stations.values import notes, place, values


def day(year=2003, value=1, variable="tmax"):
    return f"date,{variable}\n{year}-05-01,{value}\n"


@pytest.mark.parametrize(
    ("files", "ids"),
    [
        ({"mt.hood.csv": day(), "mt.shasta.csv": day()}, ["mt.hood", "mt.shasta"]),
        ({"paris_tx.csv": "date,tmax,tmin\n2003-05-01,2,1\n", "paris_tn.csv": day()}, ["paris_tn", "paris_tx"]),
        ({"ayr/days.csv": day(), "bray/days.csv": day(2004)}, ["ayr", "bray"]),
        ({f"{a}/{b}.csv": day() for a in ("ie", "uk") for b in "xy"}, ["ie/x", "ie/y", "uk/x", "uk/y"]),
        ({"site_2001.csv": day(), "site_2002.csv": day()}, ["site_2001", "site_2002"]),
        ({"ayr_2003.csv": day()}, ["ayr_2003"]),
        ({"ayr_2003.csv": day(), "ayr_2004.csv": day(2004)}, ["ayr"]),
        ({"2003/ayr.csv": day(), "2004/ayr.csv": day(2004)}, ["ayr"]),
        ({"ayr/2003.csv": day(), "ayr/2004.csv": day(2004), "bray/2003.csv": day()}, ["ayr", "bray"]),
        ({"ayr/tmax.csv": day(), "ayr/tmin.csv": day(variable="tmin")}, ["ayr"]),
        ({"tmax/ayr.csv": day(), "tmin/ayr.csv": day(variable="tmin")}, ["ayr"]),
        ({"TX.st.bees.txt": day(), "TN.st.bees.txt": day(variable="tmin")}, ["st.bees"]),
        ({"old/ayr.csv": day(), "new/ayr.csv": day(2004), "all.csv": "id,lon,lat\nAyr,1,2\n"}, ["ayr"]),
        ({"2001-2010/ayr.csv": day(), "2011-2020/ayr.csv": day(2014)}, ["ayr"]),
        ({"ayr_2001-2010.csv": day(), "ayr_2011-2020.csv": day(2014)}, ["ayr"]),
        ({"ayr_tmax.csv": day(variable="temp"), "bray_tmax.csv": day(2004, variable="temp")}, ["ayr", "bray"]),
        ({"ayr_tmax.csv": day(variable="obs"), "bray_tmax.csv": day(2004, variable="obs")}, ["ayr", "bray"]),
        ({"ayr/tmax.csv": day(variable="obs"), "bray/tmax.csv": day(2004, variable="obs")}, ["ayr", "bray"]),
        ({"ayr_tmax.csv": "date,temp,rain\n2003-05-01,1,0\n"}, ["ayr"]),
        ({"uk_tmax.csv": day(variable="Ayr"), "all.csv": "id,lon,lat\nAyr,1,2\n"}, ["Ayr"]),
        ({"ayr.csv": "date,tmax,lon,lat\n2003-05-01,1,5,50\n2003-05-02,2,5.001,50\n"}, ["ayr"]),
        ({"a.csv": "date,tmax,lon,lat\n2003-05-01,1,5,50\n2003-05-01,2,5.001,50\n"}, ["5.0 50.0", "5.001 50.0"]),
        (
            {"a.csv": "date,tmax,lon,lat\n2003-05-01,1,5,50\n2003-05-02,2,6,50\n2003-05-02,2,5.001,50\n"},
            ["5.0 50.0", "6.0 50.0"],
        ),
    ],
)
def test_stations_that_are_called_after_their_files(read, files, ids):
    assert sorted(values(read(files, units="degC"))) == ids


def test_a_state_in_a_files_name_is_no_variable(read):
    with pytest.raises(sg.InputError, match="high, low"):
        read({"austin_tx.csv": "date,high,low\n2003-05-01,30,20\n"}, units="degC")
    stations = read({"TX_2003.csv": "date,Salem (OR),Salem (MA) (°F)\n2003-05-01,30,68\n"}, "TX_2003.csv", units="degC")
    assert list(values(stations)) == ["Salem (OR)", "Salem (MA)"]


def test_each_stations_column_keeps_its_own_unit(read):
    assert values(read({"tmax.csv": "date,A (°C),B (°F),C,F\n2003-05-01,20,68,20,20\n"}, units="degC")) == {
        name: [20] for name in "ABCF"
    }


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        ("71,2003-05-02,2,5", {"0071": [1, 2]}),
        ("71,2003-05-01,2,5", {"0071": [1], "71": [2]}),
        ("71,2003-05-02,2,5.2", {"0071": [1], "71": [2]}),
    ],
)
def test_dropped_zeros_are_one_station_unless_the_data_deny_it(read, second, expected):
    header = "id,date,tmax_C,lon,lat\n"
    assert values(read({"a.csv": f"{header}0071,2003-05-01,1,5,50\n", "b.csv": f"{header}{second},50\n"})) == expected


def test_two_publishers_never_share_a_station(read):
    files = {
        "a.txt": "# 260: 5.180 52.100 1.90 DE BILT\n# STN,YYYYMMDD,TX\n260,20030501,150\n",
        "b.txt": "STAID,SOUID,DATE,TX,Q_TX\n260,9,20030502,250,0\n",
        "c.txt": "STAID,STANAME,CN,LAT,LON,HGHT\n260,ELSEWHERE,ES,+40:30:00,-003:30:00,600\n",
    }
    stations = read(files)
    assert values(stations) == {"KNMI:260": [15], "ECA&D:260": [25]}
    assert [place(stations, row) for row in (0, 1)] == [[5.18, 52.1, 1.9], [-3.5, 40.5, 600]]
    assert place(sg.read_stations(stations)) == [5.18, 52.1, 1.9]
    assert place(read({"d.csv": "id,lon,lat\nKNMI:260,5,52\n"})) == [5, 52, 1.9]


def test_an_id_with_a_colon_keeps_its_place(read):
    stations = read(
        {"a.csv": "id,date,tmax_C\nX:1,2003-05-01,1\n1,2003-05-01,2\n", "b.csv": "id,lon,lat\nx:1,5,6\n1,7,8\n"}
    )
    assert (values(stations), stations["lon"].to_numpy().tolist()) == ({"X:1": [1], "1": [2]}, [5, 7])


def test_an_id_that_a_publisher_shares_with_one_of_two_own_stations(read):
    files = {
        "a.txt": "STATIONS_ID;MESS_DATUM;TXK\n7;20030501;5\n",
        "b.csv": "id,date,tmax_C\n7,2003-05-02,1\n00007,2003-05-02,9\n",
    }
    assert values(read(files)) == {"DWD:00007": [5, 1], "00007": [9]}


def test_dataframes_without_ids_are_numbered():
    tables = [pd.DataFrame({"date": [f"2003-05-0{k}"], "tmax": k}) for k in (1, 2)]
    assert values(sg.read_stations(tables, units="degC")) == {"DataFrame 1": [1], "DataFrame 2": [2]}


def test_one_name_in_two_folders_is_a_warning(read):
    read({"historical/ayr.csv": day(), "recent/ayr.csv": day(2004)}, units="degC")
    with pytest.warns(sg.DataWarning, match=r"distinct stations.*historical \(ayr\); recent \(ayr\)"):
        sg.read_stations("in", units="degC")


def test_a_sensors_height_is_no_elevation(read):
    files = {"a.csv": f"{SITED}A,2003-05-01,1,5,50,300\n", "b.csv": "id,sensor,height\nA,Pt100,2\n"}
    assert place(read(files)) == [5, 50, 300]
    assert place(read({"b.csv": "id,lon,lat,height\nA,5,50,305\n"})) == [5, 50, 305]


def test_one_id_for_two_records_is_refused(read):
    rows = [[f"1,2003-05-{k:02},{k + shift}" for k in range(1, 29)] for shift in (0, 6)]
    with pytest.raises(sg.InputError, match="distinct stations"):
        read({f"{k}.csv": "\n".join(["station,date,tmax_C", *own]) for k, own in enumerate(rows)})


def test_an_empty_id_is_filled_only_under_merged_cells(read):
    merged = "id,date,tmax_C\nA,,\n,2003-05-01,1\nB,2003-05-01,3\n,2003-05-02,4\n"
    assert values(read({"a.csv": merged})) == {"A": [1], "B": [3, 4]}
    twice = f"{merged}A,2003-05-03,5\n,2003-05-04,6\n"
    assert values(read({"a.csv": twice})) == {"A": [1, 5, 6], "B": [3, 4]}
    by_date = "id,date,tmax_C\nA,2003-05-01,1\nB,2003-05-01,3\n,2003-05-02,2\nB,2003-05-03,4\n"
    assert values(read({"a.csv": by_date})) == {"A": [1], "B": [3, 4]}


def test_a_databases_row_number_is_no_station():
    table = pd.DataFrame({"id": [7, 8, 9], "station": "A", "date": pd.date_range("2003-05-01", periods=3), "tmax": 5})
    assert values(sg.read_stations(table, units="degC")) == {"A": [5, 5, 5]}


SITED = "id,date,tmax_C,lon,lat,elevation\n"


@pytest.mark.parametrize("name", ["a_first.csv", "z_last.csv"])
def test_a_table_of_stations_wins_in_any_order_and_at_any_distance(read, name):
    stations = read({"m.csv": f"{SITED}A,2003-05-01,1,50,5,300\n", name: "id,lon,lat,elevation\nA,5,50,\n"})
    assert place(stations) == [5, 50, 300]
    assert "overruled another file's coordinates: A (5°E 50°N 300 m, not 50°E 5°N 300 m)" in notes(stations)


def test_a_station_that_moved_is_where_most_of_the_period_was_recorded(read):
    rows = "A,2003-05-01,1,5,50,300\nA,2003-05-02,1,5,50,300\nA,2004-05-01,1,5,50,450\n"
    stations = read({"a.csv": SITED + rows})
    assert place(stations) == [5, 50, 300]
    assert "moved" in notes(stations)
    assert place(read({}, years=2004)) == [5, 50, 450]
    with pytest.raises(sg.InputError, match="more than one place"):
        read({"b.csv": f"{SITED}A,2005-05-01,1,6,51,300\n"})


def test_the_dateline_is_no_move(read):
    stations = read({"a.csv": f"{SITED}A,2003-05-01,1,179.999,-17,3\nA,2003-05-02,1,-179.999,-17,3\n"})
    assert "moved" not in notes(stations)


def test_a_flagged_value_is_masked_in_every_copy_but_may_be_corrected(read):
    first = "id,date,tmax_C,qflag\nA,2003-05-01,40,X\nA,2003-05-02,41,X\nA,2003-05-03,3,\nA,2003-05-04,4,\n"
    second = "id,date,tmax_C\nA,2003-05-01,40\nA,2003-05-02,14\nA,2003-05-03,3\nA,2003-05-04,4.5\n"
    stations = read({"a.csv": first, "b.csv": second})
    np.testing.assert_array_equal(stations["tmax"][0], [np.nan, 14, 3, np.nan])
    assert stations["masked"].sel(reason=["flagged", "repeated"]).to_numpy().tolist() == [[1], [1]]
    assert "better-checked one was used: A [1]" in notes(stations)
