import subprocess
import sys

import matplotlib.image
import pytest
import xarray as xr

import spatialgh as sg
from spatialgh import cli
from tests.networks import simulated_network


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SPATIALGH_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("warnings.formatwarning", cli.warnings.formatwarning)

    def command(line):
        monkeypatch.setattr(sys, "argv", ["spatialgh", *line.split()])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code or capsys.readouterr().out

    return command


def test_reading_first_gives_the_same_fit_with_quality_control_or_without(run):
    network = simulated_network(years=2)
    network["tmax"][3, 200:230] = 41.3
    network["elevation"].to_numpy()[5] /= 0.3048
    network.to_netcdf("raw.nc")
    for switch, stations, days in (("", 11, 700), ("--no-quality-control", 12, 730)):
        assert ("stuck" in run(f"read raw.nc {switch} --out s.nc")) == (not switch)
        fits = []
        for source in ("raw.nc", "s.nc"):
            printed = run(f"fit {source} --variable tmax --marginal normal {switch} --out fit.nc")
            assert ("Quality control is off" in printed) == bool(switch)
            fits.append(sg.load("fit.nc"))
            assert (len(fits[-1].stations), fits[-1].stations["days"].min()) == (stations, days)
        xr.testing.assert_equal(*(fit.climatology() for fit in fits))


def test_the_demo_and_then_each_command(run, tmp_path):
    assert run("demo --out d").startswith("Simulated data")
    assert matplotlib.image.imread("d/february.png").std() > 0.1
    assert "no value in the period: SIM" in run("read d/stations.nc --years 2005-2008 --out s.nc")
    printed = run("fit s.nc --out fit.nc")
    assert "Daily temperature range, 2005-2008" in printed
    assert printed.count("fit.days.nc") == 1
    (tmp_path / "sites.csv").write_text("Lon;Lat;Elevation\n-104,5;40;1300\n-103;39;5000\n")
    assert "1 are marked as extrapolated" in run(
        "climatology fit.nc --at sites.csv --quantiles 0.1,0.9 --below 8 --draws 3 --out c.nc"
    )
    result = xr.load_dataset("c.nc")
    assert result["quantile_draws"].sizes == {"draw": 3, "probability": 2, "month": 12, "site": 2}
    assert result["lon"].to_numpy().tolist() == [-104.5, -103]
    assert run("map c.nc --month 2 --below 8 --no-outlines --out map.pdf") == "Wrote map.pdf.\n"
    assert run("station fit.nc s.nc --id SIM00000001 --out station.png") == "Wrote station.png.\n"

    (tmp_path / "moves.csv").write_text("Moves\nID;Date\nsim00000001;15.06.2006\n")
    assert "breaks at" in run("homogenise s.nc --breaks moves.csv --table breaks.csv --out h.nc")
    assert "SIM00000001,2006-06-15,table" in (tmp_path / "breaks.csv").read_text()
    assert "Breaks taken out" in run("fit h.nc --breaks moves.csv --breaks detect --out fit.nc")
    run("simulate fit.nc --at sites.csv --start 2006-01-01 --end 2006-01-05 --members 2 --conditional --out w.nc")
    assert xr.load_dataset("w.nc")["range"].sizes == {"member": 2, "time": 5, "site": 2}
    assert run("report fit.nc --no-outlines") == "Wrote fit.html.\n"
    assert "Stations left out" in (tmp_path / "fit.html").read_text("utf-8")
    run("climatology fit.nc --at d/elevation.nc --box -105 -104 39 40 --spacing 0.25 --out c.nc")
    assert xr.load_dataset("c.nc")["mean_mean"].sel(month=1).count() == 16

    refusals = {
        "homogenise s.nc --breaks moves.csv --table moves.csv --out x.nc": "overwrite an input",
        "fit s.nc --breaks maybe --out x.nc": "detect, none, or a table",
        "climatology fit.nc --change 1961-1990 1991-2020 --out x.nc": "1961-1990 does not",
        "climatology fit.nc --out x.png": "data are written as NetCDF",
        "read s.nc --out x.parquet": "data are written as NetCDF",
        "fit s.nc --out s.nc": "overwrite an input",
        "fit d --out d/stations.nc": "overwrite an input",
        "fit s.nc --out nowhere/fit.nc": "does not exist",
        "fit s.nc --variable rain --out x.nc": "must be one of range",
        "climatology s.nc --out x.nc": "is not a fit",
        "map fit.nc --month 2 --out x.png": "not a climatology",
        "demo --out .": "would overwrite",
    }
    for line, message in refusals.items():
        assert message in run(line)
    assert not list(tmp_path.glob("x.*"))


def test_help_teaches_and_loads_nothing_heavy():
    script = "import sys, spatialgh.cli as c; c.app(['--help'], standalone_mode=False); "
    script += "print({'jax', 'numpy'} & set(sys.modules))"
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "spatialgh map climatology.nc --month 2" in output
    assert output.endswith("set()\n")


def test_reading_takes_columns_and_an_encoding_and_tells_each_thing_once(run, tmp_path, recwarn):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a.csv").write_bytes("sitio;día;MAX\nLeón;13.05.2003;20,5\n".encode("cp1252"))
    (tmp_path / "in" / "b.csv").write_text("20030513,17.5\n20030514,18.5\n")
    said = run("read in --columns date=día,tmax=max --columns station_id=sitio --encoding cp1252 --units C --out o.nc")
    assert said.count("b.csv") == 1
    assert "17.5" not in said
    assert not [warning for warning in recwarn if "b.csv" in str(warning.message)]
    stations = xr.load_dataset("o.nc")
    assert (stations["station_id"].item(), stations["tmax"].item()) == ("León", 20.5)
