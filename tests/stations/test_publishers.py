"""Made-up files in each publisher's layout."""

import numpy as np
import pytest

import spatialgh as sg
from tests.stations.values import notes, place, values

KNMI = """\
# SOURCE: a made-up file in KNMI's layout
#
# STN         LON(east)   LAT(north)  ALT(m)      NAME
# 901         4.250       52.500      -3.30       Oude Polder
# YYYYMMDD  : date
# TX        : maximum (in 0.1 degrees Celsius)
# STN,YYYYMMDD,   TG,   TN,  TNH,   TX, T10N

  901,20030501,   61,  -99,    4,  150, -120
  901,20030502,     ,   12,    5,     ,    3
"""
GSOD = """\
"STATION","DATE","LATITUDE","LONGITUDE","ELEVATION","NAME","TEMP","TEMP_ATTRIBUTES","MAX","MAX_ATTRIBUTES","MIN",\
"MIN_ATTRIBUTES","FRSHTT"
"01234099999","2003-05-01","60.5","5.5","12.0","HAVN, NO","  50.0","24","  59.0","*","  41.0"," ","000000"
"01234099999","2003-05-02","60.5","5.5","12.0","HAVN, NO","  41.0"," 8","9999.9"," ","  32.0"," ","010000"
"""
GSOD_OLDER = """\
STN--- WBAN   YEARMODA    TEMP       DEWP      SLP        STP       VISIB      WDSP     MXSPD   GUST    MAX     MIN
012340 99999  20030501    50.0 24    40.1 24  1001.0 24  9999.9  0    9.0  6    5.0 24    9.0  999.9    59.0*   41.0 \
  0.00I 999.9  000000
012340 99999  20030502    41.0  8    30.1  8  1002.0  8  9999.9  0    9.0  6    5.0  8    9.0  999.9  9999.9    32.0*\
  0.10G 999.9  010000
"""
GSOD_STATIONS = """\
"USAF","WBAN","STATION NAME","CTRY","STATE","ICAO","LAT","LON","ELEV(M)","BEGIN","END"
"012340","99999","HAVN","NO","","","+60.500","+005.500","+0012.0","19730101","20200101"
"012340","00001","ANOTHER","NO","","","+61.500","+006.500","-0999.0","19730101","20200101"
"""
BOM = """\
Product code,Bureau of Meteorology station number,Year,Month,Day,{0} temperature (Degree C),\
Days of accumulation of {1} temperature,Quality
IDC,098765,2003,05,01,{2},1,Y
IDC,098765,2003,05,02,,,
IDC,098765,2003,05,03,{2},2,Y
IDC,098765,2003,05,04,{2},1,N
IDC,098765,2003,05,05,{2},1,S
"""
BOM_NOTE = """\
Bureau of Meteorology station number: 98765
Station name: MADE UP DOWNS
Year site closed:
Latitude (decimal degrees, south negative): -30.25
Longitude (decimal degrees, east positive): 140.5
Height of station above mean sea level (metres): 85
"""


def test_knmi(read):
    stations = read({"etmgeg_901.txt": KNMI})
    found = [values(stations, name)["901"] for name in ("tmax", "tmin", "tmean")]
    assert found == [[15], [-9.9, 1.2], [6.1]]
    assert (place(stations), stations["station_name"].item()) == ([4.25, 52.5, -3.3], "Oude Polder")
    with pytest.raises(sg.InputError, match="hourly"):
        read({"etmgeg_901.txt": "# STN,YYYYMMDD,   HH,    T\n901,20030501,1,50\n"})


@pytest.mark.parametrize("files", [{"a.csv": GSOD}, {"a.op": GSOD_OLDER, "isd-history.csv": GSOD_STATIONS}])
def test_gsod(read, files):
    stations = read(files)
    found = [values(stations, name)["01234099999"] for name in ("tmax", "tmin", "tmean")]
    assert (found, place(stations)) == ([[15], [5, 0], [10, 5]], [5.5, 60.5, 12])


def test_bom(read):
    files = {"x.csv": BOM.format("Maximum", "maximum", 30), "n.csv": BOM.format("Minimum", "minimum", 12)}
    stations = read(files | {"Note.txt": BOM_NOTE})
    np.testing.assert_array_equal(stations["tmax"][0], [30, np.nan, np.nan, 30, np.nan])
    assert (values(stations, "tmin"), place(stations)) == ({"098765": [12, 12]}, [140.5, -30.25, 85])
    checked = BOM.format("Maximum", "maximum", 29).replace("1,Y", "1,n").replace("1,N", "1,Y")
    assert values(read({"later.csv": checked})) == {"098765": [30, 29]}


@pytest.mark.parametrize("gap", [" ", "   ", "\t", ",", ";"])
def test_rclimdex(read, gap):
    text = "2003 5 1 -99.9 15.5 -2\n2003 5 2 0 -99.9 -3.5\n".replace(" ", gap)
    stations = read({"lome.txt": text})
    assert (values(stations), values(stations, "tmin")) == ({"lome": [15.5]}, {"lome": [-2, -3.5]})


@pytest.mark.parametrize(
    "text",
    [
        "2003 1 1 -5.5 -9 0\n2003 1 2 -4.5 -8 0\n",
        "2003, 5, 1, 5.5, 12.5\n2003, 5, 2, 0, 13.5\n",
        "2003  5  1  5.5  12.5\n2003  5  2  0  13.5\n",
        "2003,5,1,25.5,12.5,0\n2003,5,2,24.5,13.5,3.2\n",
        "".join(f"2003 {month} {day} 21 3{day % 3} 0\n" for month in range(1, 13) for day in range(1, 29)),
    ],
    ids=["negative", "five cells", "five between spaces", "maximum first", "minimum first"],
)
def test_other_columns_without_a_header_are_not_rclimdex(read, text):
    with pytest.raises(sg.InputError, match="header"):
        read({"a.txt": text})


def test_rclimdex_is_a_warning_under_any_name(tmp_path):
    (path := tmp_path / "ayr_2003-2003.dat").write_text("2003 5 1 0 15.5 -2\n")
    with pytest.warns(sg.DataWarning, match="RClimDex"):
        assert values(sg.read_stations(path)) == {"ayr_2003-2003": [15.5]}


def test_environment_canadas_estimates_are_kept(read):
    text = "Climate ID,Date/Time,Max Temp (°C),Max Temp Flag\n7,2003-05-01,1,E\n7,2003-05-02,2,\n7,2003-05-03,3,^\n"
    assert values(read({"a.csv": text})) == {"7": [1, 2]}


def test_climatol(read, rng):
    truth = rng.normal(15, 2, (2, 365 + 366)).round(1)
    truth[1, 40] = np.nan
    cells = np.where(np.isnan(truth), "NA", truth.astype(str)).ravel()
    files = {
        "TX_2003-2004.dat": "\n".join(" ".join(cells[k : k + 5]) for k in range(0, len(cells), 5)),
        "TX_2003-2004.est": '-3.5 40.5 650 "B1" "Villa Alta"\n2.5 39.5 NA "*A2" "Puerto"\n',
    }
    stations = read(files | {name.replace("TX", "RR"): text for name, text in files.items()}, units="degC")
    np.testing.assert_array_equal(stations["tmax"], truth)
    assert (list(values(stations)), place(stations)) == (["B1", "A2"], [-3.5, 40.5, 650])
    assert "variable RR" in notes(stations)
    for count, message in ((48, "monthly"), (1000, "need 1,462")):
        with pytest.raises(sg.InputError, match=message):
            read({"TX_2003-2004.dat": "5 " * count}, "TX_2003-2004.dat")


@pytest.mark.parametrize("gap", ["_", " "])
def test_meteostats_years_are_one_station_without_forecasts(read, gap):
    header = "year,month,day,temp,temp_source,tmax,tmax_source,prcp,prcp_source\n".replace("_", gap)
    files = {
        "2023/D1234.csv": f"{header}2023,12,31,3,dwd_daily,6,dwd_daily,0,dwd_mosmix\n",
        "2024/D1234.csv": f"{header}2024,1,1,4,metar,7,metar dwd_mosmix,0,metar\n",
    }
    stations = read(files)
    assert (values(stations), values(stations, "tmean")) == ({"D1234": [6]}, {"D1234": [3, 4]})
    assert "Forecasts" in notes(stations)


def test_climate_data_onlines_older_export_has_flags_after_each_element(read):
    flags = "Measurement Flag,Quality Flag,Source Flag,Time of Observation"
    text = f"""\
STATION,STATION_NAME,ELEVATION,LATITUDE,LONGITUDE,DATE,PRCP,{flags},TMAX,{flags},TMIN,{flags}
GHCND:XX000000001,A TOWN,unknown,unknown,unknown,20030501,0, ,G,0,0700,150, , ,0,0700,20, ,I,0,0700
GHCND:XX000000001,A TOWN,300.5,40.5,-90.5,20030502,0, , ,0,0700,170, ,O,0,0700,30,H, ,0,9999
GHCND:XX000000001,A TOWN,300.5,40.5,-90.5,20030503,0, , ,0,0700,-9999, , , ,9999,40, , ,0,9999
"""
    stations = read({"123456.csv": text}, units="0.1degC")
    assert (values(stations), values(stations, "tmin")) == ({"XX000000001": [15]}, {"XX000000001": [3, 4]})
    assert place(stations) == [-90.5, 40.5, 300.5]


@pytest.mark.parametrize("levels", [(1, 9), (10, 9), (3, 3)])
def test_dwds_better_checked_value_wins(read, levels):
    rows = [f"STATIONS_ID;MESS_DATUM;QN_4;TXK\n7;20030501;{level};{level}.{k}\n" for k, level in enumerate(levels)]
    best = [f"{level}.{k}" for k, level in enumerate(levels) if level > min(levels)]
    rows[0] += "7;20030502;1;20\n"
    assert values(read({"a.txt": rows[0], "b.txt": rows[1]})) == {"00007": [*map(float, best), 20]}


def test_dwds_latest_site_wins_and_its_name_is_never_garbled(read):
    sites = "Stations_id;Stationshoehe;Geogr.Breite;Geogr.Laenge;von_datum;bis_datum;Stationsname\n"
    sites += "7;100;50.0;8.0;19500101;19891231;Mühle\n7;180;50.1;8.0;19900101;;Mühle\n"
    stations = read({"a.txt": "STATIONS_ID;MESS_DATUM;TXK\n7;20030501;5\n", "b.txt": sites.encode("latin-1")})
    assert (place(stations), stations["station_name"].item()) == ([8, 50.1, 180], "Mühle")
    assert "moved" in notes(stations)
    with pytest.raises(sg.InputError, match="encoding utf-8"):
        read({"b.txt": sites})
    assert read({}, encoding="utf-8")["station_name"].item() == "Mühle"


def test_lists_of_stations_with_stray_spaces(read):
    files = {
        "a.txt": "STAID,SOUID,DATE,TX,Q_TX\n1,9,20030502,250,0\n",
        "b.txt": "STAID,STANAME,CN,LAT,LON,HGHT\n1,AYR\xa0\xa0, GB ,+55:30:00,-004:30:00,6\n".encode("latin-1"),
        "c.csv": "XX000000001,20030502,TMAX,250,,,\n",
        "d.txt": "XX000000001\xa0 40.1000 -105.2000 1600.5 CO ONE\nXX000000002  41.1000 -105.2000 1600.5 CO TWO\n",
    }
    stations = read(files)
    assert [place(stations, row) for row in (0, 1)] == [[-4.5, 55.5, 6], [-105.2, 40.1, 1600.5]]
    assert stations["station_name"].to_numpy().tolist() == ["AYR", "ONE"]
