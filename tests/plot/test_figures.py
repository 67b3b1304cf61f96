import socket

import cartopy
import numpy as np
import pytest
from cartopy.io import Downloader, shapereader
from matplotlib.collections import QuadMesh

import spatialgh as sg
from spatialgh.plot import outlines


@pytest.fixture(scope="module")
def result(station_fit, world):
    return station_fit.climatology(world.grid(0.25), below=0, parameters=True)


def images(figure):
    meshes = [
        c for axes in figure.axes if hasattr(axes, "projection") for c in axes.collections if isinstance(c, QuadMesh)
    ]
    return [mesh.get_array().filled(np.nan) for mesh in meshes]


def test_a_map_shows_the_estimate_beside_its_sd(result):
    figure, chosen = (
        sg.plot.climatology_map(result, "feb", quantile=0.95, outlines=False),
        result.sel(month=2, probability=0.95),
    )
    expected = [chosen[name].sel(variable=v) for v in ("mean", "range") for name in ("quantile_mean", "quantile_sd")]
    np.testing.assert_array_equal(images(figure), expected)
    assert "95% quantile, February 2001-2012\nSimulated" in figure.get_suptitle()


def test_four_panels_of_parameters(result):
    expected = result["parameter_mean"].sel(month=7, parameter=["median", "scale"]).to_numpy()
    np.testing.assert_array_equal(images(sg.plot.parameter_map(result, 7, outlines=False)), np.concatenate(expected))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give the month"),
        ({"month": 13}, "Give the month"),
        ({"season": "DJF"}, "by month"),
        ({"month": 1, "above": 3}, "no threshold above 3"),
    ],
)
def test_what_is_not_there_is_named(result, options, message):
    with pytest.raises(sg.InputError, match=message):
        sg.plot.climatology_map(result, **options)


def test_a_stations_qq_plot_is_straight_and_its_name_stays_text(station_fit, stations, tmp_path):
    named = stations.assign_coords(station_name=("station", [r"$\bad{$"] * 25))
    figure = sg.plot.station(station_fit, named, stations["station_id"][0].item())
    sg.plot.save(figure, tmp_path / "station.svg")
    expected, found = figure.axes[1].collections[0].get_offsets().T
    assert np.abs(expected - found)[np.abs(expected) < 2].max() < 0.15


def test_a_server_that_never_answers_does_not_hang_a_map(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:
        source = Downloader.from_config(("shapefiles", "natural_earth", "50m", "physical", "coastline"))
        assert isinstance(source, shapereader.NEShpDownloader)
        monkeypatch.setattr(source, "url_template", f"http://127.0.0.1:{server.getsockname()[1]}/{{name}}.zip")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setitem(cartopy.config, "data_dir", tmp_path)
        monkeypatch.setitem(cartopy.config, "pre_existing_data_dir", tmp_path)
        monkeypatch.setattr(outlines, "PATIENCE_SECONDS", 0.2)
        with pytest.warns(sg.DataWarning, match="could not be fetched"):
            assert outlines.outlines.__wrapped__() == []
