"""The joint fit: all stations' days at once, by Fisher scoring from the two-step fit.

Each station's likelihood is expanded again around its smoothed coefficients, and step two is solved again. Where
that settles, the scores of all the days balance the fields' prior.
"""

from dataclasses import replace

import numpy as np

from spatialgh.climate.daily import Cells, Daily
from spatialgh.climate.local.estimates import StationEstimate, expanded_at
from spatialgh.climate.local.pseudo_observations import PseudoObservations
from spatialgh.climate.neighbours import on_sphere
from spatialgh.climate.spatial.surfaces import Surfaces
from spatialgh.errors import ConvergenceError, listed
from spatialgh.progress import working

MOST_STEPS = 60
TOLERANCE = 0.05  # of a station's squared step, in its own standard errors


def fit_jointly(surfaces: Surfaces, daily: Daily, estimates: list[StationEstimate], method: str) -> Surfaces:
    """Refine a two-step fit. "map" maximises over the ranges and sds, and "laplace" and "nuts" average over them."""
    cells = [daily.cells(row, estimate.cell_width) for row, estimate in enumerate(estimates)]
    with working("Fitting all days jointly"):
        surfaces = _settled(surfaces, daily, cells, estimates).at_modes()
        surfaces = _settled(surfaces, daily, cells, estimates)
    if method == "map":
        return surfaces
    return replace(surfaces, hyperparameters=surfaces.components.members(surfaces.hyperparameters[0], method))


def _settled(surfaces: Surfaces, daily: Daily, cells: list[Cells], estimates: list[StationEstimate]) -> Surfaces:
    """Iterate with the hyperparameters held, until no station moves."""
    marginal, points = surfaces.marginal, on_sphere(surfaces.network.stations)
    here, shares = surfaces.at_stations(), np.full((len(cells), 1), 0.8)
    step = np.zeros_like(here)
    for _ in range(MOST_STEPS):
        old, expanded = surfaces.pseudo_observations, expanded_at(marginal, cells, estimates, here)
        new = PseudoObservations.of(marginal, daily, points, expanded, alone=False)
        precision = old.precision + shares[..., None] * (new.precision - old.precision)
        vector = old.information_vector + shares * (new.information_vector - old.information_vector)
        surfaces = replace(surfaces, pseudo_observations=replace(new, precision=precision, information_vector=vector))
        last, step = step, surfaces.at_stations() - here
        here, weighted = here + step, np.matvec(precision, step)
        if not (moving := ~(np.vecdot(step, weighted) < TOLERANCE)).any():
            return surfaces
        # Steps turn back where a bounded tail ends on a value. Such a station then takes less of each update.
        shares[np.vecdot(last, weighted) < 0] /= 2
    names = listed(surfaces.network.stations["station_id"][moving])
    raise ConvergenceError(f"The joint fit did not settle at {names}. Check their data, or use the two-step method.")
