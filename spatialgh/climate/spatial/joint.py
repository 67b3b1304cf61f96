"""The joint fit: all stations' days at once, by Fisher scoring from the two-step fit.

Each station's likelihood is expanded again around its smoothed coefficients, and step two is solved again. Where
that settles, the scores of all the days balance the fields' prior.
"""

from dataclasses import replace

import numpy as np

from spatialgh.climate.daily import Cells, Daily
from spatialgh.climate.local.summaries import Local, expanded_at, summarise
from spatialgh.climate.spatial.network import on_sphere
from spatialgh.climate.spatial.surfaces import Surfaces
from spatialgh.errors import ConvergenceError, listed
from spatialgh.progress import working

MOST_STEPS = 60
TOLERANCE = 0.05  # of a station's squared step, in its own standard errors


def fit_jointly(surfaces: Surfaces, daily: Daily, locals_: list[Local], method: str) -> Surfaces:
    """`method` says what becomes of the ranges and sds: "map" maximises, "laplace" and "nuts" average over them."""
    cells = [daily.cells(row, local.cell_width) for row, local in enumerate(locals_)]
    with working("Fitting all days jointly"):
        surfaces = _settled(_settled(surfaces, daily, cells, locals_).at_modes(), daily, cells, locals_)
    if method == "map":
        return surfaces
    return replace(surfaces, hyperparameters=surfaces.components.members(surfaces.hyperparameters[0], method))


def _settled(surfaces: Surfaces, daily: Daily, cells: list[Cells], locals_: list[Local]) -> Surfaces:
    """A station whose steps turn back, as they do where a bounded tail ends on a value, averages its summaries."""
    marginal, points = surfaces.marginal, on_sphere(surfaces.network.stations)
    here, shares = surfaces.at_stations(), np.full((len(cells), 1), 0.8)
    step = np.zeros_like(here)
    for _ in range(MOST_STEPS):
        expanded = expanded_at(marginal, cells, locals_, here)
        old, new = surfaces.summaries, summarise(marginal, daily, points, expanded, alone=False)
        precision = old.precision + shares[..., None] * (new.precision - old.precision)
        surfaces = replace(
            surfaces, summaries=replace(new, precision=precision, pull=old.pull + shares * (new.pull - old.pull))
        )
        last, step = step, surfaces.at_stations() - here
        here, weighted = here + step, np.matvec(precision, step)
        if not (moving := ~(np.vecdot(step, weighted) < TOLERANCE)).any():
            return surfaces
        shares[np.vecdot(last, weighted) < 0] /= 2
    names = listed(surfaces.network.stations["station_id"][moving])
    raise ConvergenceError(f"The joint fit did not settle at {names}. Check their data, or use the two-step method.")
