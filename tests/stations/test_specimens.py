"""Every value of the publishers' own files, against a plain reading of their lines."""

import csv
import gzip
import re

import netCDF4
import numpy as np
import pandas as pd
import pytest

import spatialgh as sg

GHCN = {"TMAX": "tmax", "TMIN": "tmin", "TAVG": "tmean"}


def lines(path):
    return (
        (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())
        .decode("latin-1")
        .splitlines()
    )


def dly(path):
    for line in lines(path):
        for day in range(31) if line[17:21] in GHCN else ():
            if (field := line[21 + 8 * day :][:8])[:5] != "-9999" and field[6] == " ":
                yield line[:11], GHCN[line[17:21]], f"{line[11:17]}{day + 1:02}", int(field[:5]) / 10


def rnoaa(path):
    for row in csv.DictReader(lines(path)):
        for day in range(1, 32) if row["element"] in GHCN else ():
            if row[f"VALUE{day}"] not in ("NA", "-9999") and not row[f"QFLAG{day}"].strip():
                date = f"{row['year']}{int(row['month']):02}{day:02}"
                yield row["id"], GHCN[row["element"]], date, int(row[f"VALUE{day}"]) / 10


def by_year(path):
    return ((r[0], GHCN[r[2]], r[1], int(r[3]) / 10) for r in csv.reader(lines(path)) if r[2] in GHCN and not r[5])


def ncei_wide(path):
    rows = csv.DictReader(lines(path))
    return ((r["STATION"], GHCN[e], r["DATE"], (int(r[e]) - 32) / 1.8) for r in rows for e in GHCN if r.get(e))


def ncei_long(path):
    rows = csv.reader(lines(path)[1:])
    return ((r[2][6:], GHCN[r[1]], r[0][:10], float(r[4])) for r in rows if not r[3].split(",")[1])


def ecad(path):
    variable = {"TX": "tmax", "TN": "tmin", "TG": "tmean"}[path.name[:2]]
    rows = [[cell.strip() for cell in line.split(",")] for line in lines(path) if re.match(r" *\d+, *\d+,", line)]
    return ((r[0] if len(r) == 5 else "2759", variable, r[-3], int(r[-2]) / 10) for r in rows if r[-1] == "0")


def dwd(path):
    rows, columns = [line.split(";") for line in lines(path)[1:] if ";" in line], {"tmean": 13, "tmax": 15, "tmin": 16}
    return (("03007", name, r[1], float(r[k])) for r in rows for name, k in columns.items() if float(r[k]) != -999)


def acorn(path):
    return (
        ("048027", path.name[:4], r[0], float(r[1])) for r in csv.reader(lines(path)[2:]) if r[1] not in ("", "-999")
    )


def meteostat(path):
    rows, columns = csv.reader(lines(path)[1:]), list(enumerate(["tmean", "tmin", "tmax"], 1))
    return ((r[5], name, "".join(r[0].split("-")[::-1]), float(r[k])) for r in rows for k, name in columns if r[k])


def ahccd(path):
    with netCDF4.Dataset(path) as file:
        dates = [f"{t:%Y%m%d}" for t in netCDF4.num2date(file["time"][:], file["time"].units, "noleap")]
        series = zip(file["location"][:], file["tasmax"][:].filled(np.nan), strict=True)
        return [
            (s, "tmax", *pair)
            for s, values in series
            for pair in zip(dates, values, strict=True)
            if np.isfinite(pair[1])
        ]


@pytest.mark.parametrize(
    ("pattern", "plainly", "units"),
    [
        ("ghcnd/[A-Z]*.dly.gz", dly, None),
        ("ghcnd/rnoaa*", rnoaa, None),
        ("ghcnd/by_year*", by_year, None),
        ("ncei/*_full.csv", ncei_wide, "degF"),
        ("ncei/nyc*", ncei_long, "degC"),
        ("ecad/**/T[XNG]_*", ecad, None),
        ("dwd/produkt*", dwd, None),
        ("bom_acorn/*", acorn, None),
        ("meteostat/*", meteostat, None),
        ("cf/ahccd*", ahccd, None),
    ],
)
def test_specimens_match_their_raw_lines(shared, pattern, plainly, units):
    paths = list((shared / "data" / "formats").glob(pattern))
    assert paths
    for path in paths:
        stations, rows = sg.read_stations(path, units=units).swap_dims(station="station_id"), list(plainly(path))
        found = stations.drop_vars("masked").to_dataarray().to_series().dropna()
        expected = {(variable, station, pd.Timestamp(date)): value for station, variable, date, value in rows}
        np.testing.assert_allclose(found, [expected[key] for key in found.index], atol=1e-3)
        assert len(expected) - len(found) == stations["masked"].drop_sel(reason="flagged").sum()


@pytest.mark.parametrize(
    ("names", "station", "latitude"),
    [
        (["dwd"], "03007", 49.4111),
        (["ecad"], "2759", 52 + 28 / 60 + 7 / 3600),
        (["ghcnd/ASN00066062.dly.gz", "ghcnd/ghcnd-stations.txt.gz"], "ASN00066062", -33.8607),
    ],
)
def test_station_lists(shared, names, station, latitude):
    stations = sg.read_stations([shared / "data" / "formats" / name for name in names]).swap_dims(station="station_id")
    assert stations["lat"].sel(station_id=station).item() == pytest.approx(latitude, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "cause"), [("cf/timeseries.nc", "no tmax"), ("ncei/sitka_weather_2021_full.csv", "--units")]
)
def test_what_cannot_be_read_is_named(shared, name, cause):
    with pytest.raises(sg.InputError, match=cause):
        sg.read_stations(shared / "data" / "formats" / name)
