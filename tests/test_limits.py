"""Whole processes: killed while they write, given far too much under a memory cap, and sent to a cluster."""

import gzip
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray as xr

import spatialgh as sg

STORED = Path(__file__).parent / "stored" / "stations_2.nc"
CAPPED = (
    "import resource; resource.setrlimit(resource.RLIMIT_DATA, (2**32,) * 2); from spatialgh.cli import main; main()"
)
linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's signals and memory limits")


@linux
def test_a_kill_during_a_save_leaves_the_earlier_file(tmp_path):
    xr.Dataset({"a": ("x", [1.0, 2.0])}).to_netcdf(path := tmp_path / "out.nc")
    code = (
        "import sys, numpy, xarray, spatialgh.files\n"
        "spatialgh.files.write_netcdf(xarray.Dataset({'a': ('x', numpy.random.rand(10**7))}), sys.argv[1])"
    )
    with subprocess.Popen([sys.executable, "-c", code, path]) as process:
        while not any(draft.stat().st_size > 1e6 for draft in tmp_path.glob(".out.*")):
            assert process.poll() is None
            time.sleep(0.005)
        process.kill()
    assert xr.load_dataset(path)["a"].to_numpy().tolist() == [1, 2]


def hollow(path, name, units, **axes):
    """A NetCDF file whose one large variable was never written, and so takes no room."""
    with netCDF4.Dataset(path, "w") as file:
        for axis, values in axes.items():
            file.createDimension(axis, len(values))
            file.createVariable(axis, "f8", axis)[:] = values
        file.createVariable(name, "f4", tuple(axes), zlib=True).units = units
        if "time" in axes:
            file["time"].units = "days since 1900-01-01"
    return path


def many_days(folder):
    rows = "".join(f"S{k},{year}-01-01,5\n" for k in range(9000) for year in (1700, 2000))
    (path := folder / "days.csv").write_text("station,date,tmax (C)\n" + rows)
    return ["read", path]


def many_stations(folder):
    return ["read", hollow(folder / "s.nc", "tmax", "degC", station=np.arange(200_000), time=np.arange(40_000))]


def many_cells(folder):
    axes = {"lat": np.linspace(30, 50, 60_000), "lon": np.linspace(-120, -90, 60_000)}
    return ["climatology", STORED, "--at", hollow(folder / "g.nc", "elevation", "m", **axes)]


def fine_spacing(folder):
    return ["climatology", STORED, "--box", -110, -100, 35, 45, "--spacing", 1e-5]


def large_gzip(folder):
    (path := folder / "large.csv.gz").write_bytes(gzip.compress(b"0" * 10**7) * 2000)
    return ["read", path]


def large_zip(folder):
    with zipfile.ZipFile(path := folder / "large.zip", "w") as archive:
        archive.writestr("large.csv.gz", large_gzip(folder)[1].read_bytes())
    return ["read", path]


@linux
@pytest.mark.slow
@pytest.mark.parametrize("case", [many_days, many_stations, many_cells, fine_spacing, large_gzip, large_zip])
def test_too_much_is_refused_within_four_gigabytes(case, tmp_path):
    line = [sys.executable, "-c", CAPPED, *map(str, case(tmp_path)), "--out", tmp_path / "out.nc"]
    message = subprocess.run(line, capture_output=True, text=True, timeout=120).stderr
    assert message.startswith("Error:")
    assert "limit" in message


@pytest.mark.slow
def test_the_command_line_uses_a_scheduler(stations, tmp_path):
    from distributed import Client

    (folder := tmp_path / "in").mkdir()
    for row in range(3):
        stations.isel(station=[row]).to_netcdf(folder / f"{row}.nc")
    with Client(n_workers=1, host="127.0.0.1", dashboard_address=None) as client:
        client.get_task_stream()
        line = ["--scheduler", client.scheduler.address, "read", folder, "--out", tmp_path / "out.nc"]
        subprocess.run([sys.executable, "-m", "spatialgh", *line], check=True, timeout=120)
        assert len(client.get_task_stream()) >= 3
    xr.testing.assert_equal(sg.read_stations(tmp_path / "out.nc")["tmax"], sg.read_stations(folder)["tmax"])
