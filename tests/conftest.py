import os
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

import spatialgh as sg
from spatialgh.climate.synthetic import World
from tests.dense import own_triangles

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")
os.environ.setdefault("SPATIALGH_CACHE_DIR", str(Path(__file__).resolve().parents[1] / ".pytest_cache" / "compiled"))


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and peers' results beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the real data are not beside this checkout")
    return folder


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def sites():
    """300 rows on the unit square, with a smooth `signal`, a covariate, groups and times."""
    rng = np.random.default_rng(1)
    x1, x2, z = *rng.random((2, 300)), rng.standard_normal(300)
    signal = np.sin(5 * x1) * np.cos(4 * x2)
    labels = {"group": rng.choice(list("abcdefgh"), 300), "t": rng.choice([1, 2, 3, 5, 6], 300)}
    y = 2 + signal + 0.5 * z + 0.3 * rng.standard_normal(300)
    return pd.DataFrame({"x1": x1, "x2": x2, "z": z, "signal": signal, "y": y, **labels})


@pytest.fixture(scope="session")
def mesh(sites):
    return own_triangles(sg.Mesh.around(sites, ("x1", "x2"), edge=0.15, margin=0.3))


@pytest.fixture(scope="session")
def world():
    return World(seed=11, box=(-106.0, -102.0, 38.0, 41.0))


@pytest.fixture(scope="session")
def places(world):
    return world.places(25)


@pytest.fixture(scope="session")
def stations(world, places):
    return world.observe(places, (2001, 2012))


@pytest.fixture(scope="session")
def station_fit(stations):
    return sg.fit_stations(stations, "both")
