"""Work on a local Dask cluster, restarts, and Zarr."""

import os

import numpy as np
import pytest
import xarray as xr

import spatialgh as sg
from spatialgh.climate.local import groups
from spatialgh.climate.products import climatology
from spatialgh.climate.weather import ensemble
from spatialgh.cluster import spread


@pytest.fixture
def client():
    from distributed import Client

    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as own:
        yield own


def test_a_worker_that_dies_loses_nothing(client, tmp_path):
    def work(item):
        if item == 3 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        yield item, os.getpid()

    items, places = zip(*spread(work, range(8), ""), strict=True)
    assert items == tuple(range(8))
    assert os.getpid() not in places
    assert (tmp_path / "died").exists()


@pytest.mark.slow
def test_a_cluster_gives_what_one_machine_does(stations, world, tmp_path, monkeypatch, request):
    monkeypatch.setattr(groups, "GROUP", 3)
    monkeypatch.setattr(climatology, "SLAB", 5000)
    monkeypatch.setattr(ensemble, "TASK", 600)
    for row in range(9):
        stations.isel(station=[row]).to_netcdf(tmp_path / f"{row}.nc")

    def run():
        fit, grid = sg.fit_stations(tmp_path, marginal="normal"), world.grid(0.25)
        return fit.climatology(grid, draws=2), fit.simulate(grid, start="2001-01-01", end="2001-01-03", members=3)

    alone, client = run(), request.getfixturevalue("client")
    client.get_task_stream()
    for found, expected in zip(run(), alone, strict=True):
        xr.testing.assert_allclose(found, expected, atol=1e-3)
    assert len(client.get_task_stream()) > 15


def test_an_interrupted_fit_goes_on_where_it_stopped(stations, tmp_path, monkeypatch):
    few, fit_group, calls = sg.read_stations(stations.isel(station=slice(6))), groups.fit_group, []

    def counted(marginal, daily, shape):
        calls.append(int(np.isnan(daily.values).sum()))
        if calls[-1] == last and calls.count(last) == 1:
            raise KeyboardInterrupt
        return fit_group(marginal, daily, shape)

    last = np.sort((few["tmax"] - few["tmin"]).isnull().sum("time"))[-2:].sum()  # the shortest records come last

    monkeypatch.setattr(groups, "GROUP", 2)
    whole = sg.fit_stations(few, marginal="normal")
    monkeypatch.setattr(groups, "fit_group", counted)
    with pytest.raises(KeyboardInterrupt):
        sg.fit_stations(few, marginal="normal", checkpoint=tmp_path)
    resumed = sg.fit_stations(few, marginal="normal", checkpoint=tmp_path)
    assert len(calls) == 4
    np.testing.assert_allclose(
        resumed.parts["range"].pseudo_observations.information_vector,
        whole.parts["range"].pseudo_observations.information_vector,
        rtol=1e-10,
    )


def test_zarr_holds_the_same_and_is_replaced_whole(station_fit, world, tmp_path, monkeypatch):
    monkeypatch.setattr(climatology, "SLAB", 2000)
    for at in (station_fit.stations[:3], world.grid(0.25)):
        with station_fit.climatology(at, out=tmp_path / "c.zarr") as written:
            xr.testing.assert_allclose(written.load(), station_fit.climatology(at))
    assert [path.name for path in tmp_path.iterdir()] == ["c.zarr"]
