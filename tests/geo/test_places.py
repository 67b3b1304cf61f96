import numpy as np
import pandas as pd
import pytest
import xarray as xr

import spatialgh as sg
from spatialgh.geo.places import read_places, sampled


@pytest.mark.parametrize(
    "text",
    [
        "station_id,lon,lat,elevation\n007,-105.25,39.5,1524\n",
        "\ufeffMy sites;;;\r\n\r\nID;Longitude;LATITUDE;Elevation (m)\r\n;;;\r\n007; \u2212105,25;39,5;1524\r\n",
        "lat\tlon\televation_ft\tstation\n39.5\t-105.25\t5000\t007",
        'id,lon,lat,alt\n,,,m\n007,-105.25,39.5,"1,524"\nTotal,,,1524\n',
        "id;lon;lat;alt\n007;-105,25;39,5;1.524\n",
        "id;lon;lat;alt\n007;-105,25;39,5;1 524,0\n",
        'id,lon,lat,alt,\n"007",-105.25,39.5,"1,524.0",\n',
    ],
)
def test_sites_as_people_save_them(text, tmp_path):
    (tmp_path / "sites.csv").write_bytes(text.encode())
    places = read_places(tmp_path / "sites.csv", ["elevation"])
    assert [places[name].item() for name in ("station_id", "lon", "lat", "elevation")] == ["007", -105.25, 39.5, 1524]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lon,lat\n1,2\n", "has no elevation"),
        ("x,y,elevation\n1,2,3\n", "no header line"),
        ("lon,lat,elevation\n1,2,high\n", "not a number in row 2"),
        ('lon,lat,elevation\n1,2,"1,524"\n', "decimal mark"),
        ("lon,lat,elevation\n1,5,2,5,3\n", "Line 2 .* has 5 values"),
        ("lon,lat,elevation\n39,-105,3\n", "swapped"),
        ("lon,lat,elevation\n", "has 0 places"),
    ],
)
def test_sites_that_cannot_be_read(text, message, tmp_path):
    (tmp_path / "sites.csv").write_text(text)
    with pytest.raises(sg.InputError, match=message):
        read_places(tmp_path / "sites.csv", ["elevation"])


def test_a_grid_with_other_names_order_and_direction():
    heights = (("band", "longitude", "latitude"), [[[1.0, 2], [3, 4], [5, 6]]], {"units": "km"})
    grid = read_places(xr.Dataset({"orog": heights}, {"longitude": [250, 251, 252], "latitude": [41, 40]}))
    assert grid["elevation"].dims == ("lat", "lon")
    values = sampled(grid, pd.DataFrame({"lon": [-108.9, 10], "lat": [40.1, 40]}))
    np.testing.assert_array_equal(values["elevation"], [4000, np.nan])
