"""Posterior climatologies at sites or on a grid, computed a slab at a time."""

import itertools
import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from spatialgh.climate.daily import lattice_cut
from spatialgh.climate.marginals import SeasonalMarginal
from spatialgh.climate.products import change, statistics
from spatialgh.climate.products.axes import CLIMATOLOGICAL_MEAN, described_axes, period_axes, units_of
from spatialgh.climate.products.mixture_quantiles import quantile
from spatialgh.climate.products.periods import PeriodMixtures, Statistic, mean, parameter
from spatialgh.climate.products.product import Product
from spatialgh.climate.products.slabs import Output, Slab
from spatialgh.climate.seasons import Periods
from spatialgh.climate.single_precision import links_of
from spatialgh.climate.spatial.surfaces import Surfaces
from spatialgh.cluster import spread, together
from spatialgh.compiled import chunks
from spatialgh.errors import InputError, listed, warn
from spatialgh.stations.conventions.writing import NUMBER, as_difference, file_attributes

SLAB = 300_000  # places, times days of the quadrature
DRAWN = 3_000_000  # drawn coefficients or quantiles in a slab
MOST_DRAWS = 2000

type Thresholds = float | Sequence[float] | None


@dataclass(frozen=True)
class Request:
    """The checked arguments of `StationFit.climatology`."""

    years: tuple[int, int]
    periods: Periods
    quantiles: list[float]
    thresholds: dict[str, list[float]]  # for "below" and "above", if they were asked for
    parameters: bool
    draws: int
    target: str
    seed: int
    changes: list[tuple[change.Contrast, dict[str, Surfaces]]]  # with each variable's surfaces

    def statistics(self, marginal: SeasonalMarginal) -> dict[str, tuple[Statistic, Sequence[float]]]:
        """Return each statistic of the days' mixture, with its arguments. The slowest to compile is first."""
        wanted: dict[str, Any] = {"quantile": (quantile, self.quantiles), "mean": (mean, [0.0])}
        return wanted | ({"parameter": (parameter, range(len(marginal.parameters)))} if self.parameters else {})

    def outputs(self, surfaces: Surfaces, units: dict[str, str]) -> dict[str, tuple[dict[str, Any], dict[str, str]]]:
        """Return each result's leading axes and its attributes. `units` are those of the daily variable."""
        quantiles: dict[str, Any] = {"probability": self.quantiles}
        kinds = {"quantile": (quantiles, "quantile", units), "mean": ({}, "mean", units)}
        for side, thresholds in self.thresholds.items():
            kinds[side] = ({side: thresholds}, f"share of days {side} the threshold", NUMBER)
        for contrast, _ in self.changes:
            kinds[f"quantile_{contrast.name}"] = quantiles, f"quantile's {contrast.description}", contrast.units(units)
            kinds[f"mean_{contrast.name}"] = {}, f"mean's {contrast.description}", contrast.units(units)
        if self.parameters:
            names = [entry.name for entry in surfaces.marginal.parameters]
            what = f"parameter ({names[0]} and {names[1]} in {units['units']})"
            kinds["parameter"] = {"parameter": names}, what, NUMBER
        outputs: dict[str, Any] = {}
        for kind, (axes, what, unit) in kinds.items():
            about = {"long_name": f"posterior mean of the {what}", "ancillary_variables": f"{kind}_sd", **unit}
            sd = {"long_name": f"posterior standard deviation of the {what}", **as_difference(unit)}
            if kind in ("mean", "below", "above"):  # CF has no method for a quantile
                about["cell_methods"] = CLIMATOLOGICAL_MEAN
            outputs |= {f"{kind}_mean": (axes, about), f"{kind}_sd": (axes, sd)}
        if units == surfaces.variable.unit_attributes and "standard_name" in surfaces.variable.attributes:
            outputs["mean_mean"][1]["standard_name"] = surfaces.variable.attributes["standard_name"]
        if self.draws:
            axes = {"draw": np.arange(self.draws), **quantiles}
            outputs["quantile_draws"] = axes, {"long_name": "posterior draw of the quantile", **units}
        return outputs


def checked_thresholds(**sides: Thresholds) -> dict[str, list[float]]:
    """Return the distinct thresholds of each side that has any."""
    found = {}
    for side, values in sides.items():
        numbers = pd.to_numeric(np.ravel([] if values is None else values), errors="coerce")
        if not np.isfinite(numbers).all():
            raise InputError(f"{side} takes numbers, in the variable's units, not {values!r}.")
        if len(numbers):
            found[side] = list(dict.fromkeys(numbers.astype(float).tolist()))
    return found


def _results(
    variable: str, surfaces: Surfaces, request: Request, places: pd.DataFrame, sampler: Any
) -> dict[str, np.ndarray]:
    """Return each output at some places, with the shape (..., periods, places)."""
    marginal, at_station = surfaces.marginal, request.target == "station"
    posterior = statistics.DeltaMethod(marginal, request.periods, surfaces.at(places, at_station))
    # Each entry is a pair of a mean and an sd.
    found: dict[str, Any] = {kind: posterior.statistic(*pair) for kind, pair in request.statistics(marginal).items()}
    found["mean"] = [values[0] for values in found["mean"]]
    found["quantile"] = statistics.censored_moments(marginal.support, *found["quantile"])
    if request.changes:
        slopes = change.slopes(posterior.centre, found["mean"][0], found["quantile"][0], request.quantiles)
        for contrast, changed in request.changes:
            at = changed[variable].at(places, station_term=False)  # A change at one station alone is its history.
            moments = np.array([[np.vecdot(slope, at.mean), np.sqrt(at.variance(slope))] for slope in slopes])
            found |= {f"mean_{contrast.name}": moments[0], f"quantile_{contrast.name}": moments[1:].swapaxes(0, 1)}
    for side, thresholds in request.thresholds.items():
        steps = surfaces.network.rounding_at(places) if at_station else np.full(len(places), 1e-6 * marginal.scale)
        cuts = [lattice_cut(threshold, steps, surfaces.variable, side == "above") for threshold in thresholds]
        share, sd = np.stack([posterior.below(cut) for cut in cuts], axis=1)
        found[side] = 1 - share if side == "above" else share, sd
    results = {f"{kind}_{moment}": pair[k] for kind, pair in found.items() for k, moment in enumerate(["mean", "sd"])}
    if request.draws:
        results["quantile_draws"] = _drawn_quantiles(marginal, request, sampler(places))
    return results


def _prepare(surfaces: Surfaces, request: Request) -> None:
    """Solve the fields once for all workers, and meanwhile compile the statistics, which they would do in turn."""
    marginal, periods = surfaces.marginal, request.periods
    typical = PeriodMixtures(marginal, periods, links_of(marginal, surfaces.rotation.centre[None], periods.phases.T))
    first, *others = (partial(next, typical.each(*pair, True)) for pair in request.statistics(marginal).values())
    together(first, partial(surfaces.at, surfaces.network.stations[:1], station_term=True), *others)


def _drawn_quantiles(marginal: SeasonalMarginal, request: Request, coefficients: np.ndarray) -> np.ndarray:
    """Return the (draws, quantiles, periods, places) quantiles of (draws, places, coefficients)."""
    (draws, places, size), periods = coefficients.shape, request.periods
    found = np.empty((draws, len(request.quantiles), len(periods.labels), places), np.float32)
    for some in chunks(np.arange(draws), max(1, SLAB // (places * periods.phases.size))):
        links = links_of(marginal, coefficients[some].reshape(-1, size), periods.phases.T)
        mixtures = PeriodMixtures(marginal, periods, links)
        found[some] = np.moveaxis(mixtures.quantiles(request.quantiles).reshape(*found.shape[1:3], -1, places), 2, 0)
    return np.clip(found, *marginal.support, out=found)


def _slabs(variable: str, part: Surfaces, request: Request, sampler: Any, unknown: Any, task: Any) -> Iterator[Slab]:
    """Yield each output in one block of places, of which those that are `kept` are computed."""
    block, kept, places = task
    seed = [request.seed, zlib.crc32(variable.encode()), int(places.index[0])]
    draw = sampler and partial(sampler, rng=np.random.default_rng(seed))
    for name, values in _results(variable, part, request, places, draw).items():
        values[..., unknown, :] = np.nan
        if kept.all():
            slab = np.ascontiguousarray(values, np.float32).reshape(*values.shape[:-1], *kept.shape)
        else:
            slab = np.full((*values.shape[:-1], *kept.shape), np.nan, np.float32)
            slab[..., kept] = values
        yield name, block, slab


class Climatology(Product):
    def __init__(
        self, parts: Mapping[str, Surfaces], places: xr.Dataset, reach_km: float | None, request: Request, note: str
    ) -> None:
        super().__init__(parts, places, reach_km)
        self.request, self.leading = request, {"variable": list(parts)} if len(parts) > 1 else {}
        units, surfaces = units_of([part.variable for part in parts.values()]), next(iter(parts.values()))
        self.outputs, labels, (first, last) = {}, dict(self.leading), request.years
        for name, (axes, about) in request.outputs(surfaces, units).items():
            self.outputs[name] = Output((*self.leading, *axes, request.periods.dimension, *self.dims), about)
            labels |= axes
        self.skeleton = self.skeleton.assign_coords(described_axes(labels, units))
        self.skeleton = self.skeleton.assign_coords(period_axes(request.periods, first, last))
        descriptions = [part.variable.description for part in parts.values()]
        title = f"Climatology for {first}-{last} of the {' and of the '.join(descriptions)}"
        self.skeleton.attrs |= {
            **file_attributes(title, "climatology"),
            "quantity": "; ".join(descriptions),
            "target": request.target,
            "time_coverage_start": f"{first:04}-01-01",
            "time_coverage_end": f"{last:04}-12-31",
            "years": f"{first}-{last}",
            "marginal": surfaces.marginal.family.name,
            "comment": note,
        }

    def _blocks(self) -> list[tuple[slice, ...]]:
        """Split the places into blocks of whole rows, or of parts of a row where one is too long."""
        request, coefficients = self.request, max(len(part.marginal.owner) for part in self.parts.values())
        drawn = request.draws * max(coefficients, len(request.quantiles) * len(request.periods.labels))
        size = max(1, min(SLAB // request.periods.phases.size, DRAWN // max(drawn, 1)))
        steps = (max(1, size // math.prod(self.shape[1:])), size)
        axes = zip(self.shape, steps, strict=False)
        return list(itertools.product(*([slice(k, k + step) for k in range(0, n, step)] for n, step in axes)))

    def slabs(self) -> Iterator[Slab]:
        request = self.request
        numbers, rng = np.arange(len(self.table)).reshape(self.shape), np.random.default_rng(request.seed)
        for index, (variable, part) in enumerate(self.parts.items()):
            sampler = part.sampler(request.draws, request.target == "station", rng) if request.draws else None
            unknown = ~part.knows(request.periods.phases).all(1)
            if unknown.any():
                periods = f"{request.periods.dimension} {listed(request.periods.labels[unknown], 12)}"
                warn(f"No station has data for {periods}, so it comes out missing.")
            pieces = [(block, self.usable[index][numbers[block]]) for block in self._blocks()]
            pieces = [(block, kept) for block, kept in pieces if kept.any()]
            _prepare(part, request)
            work = partial(_slabs, variable, part, request, sampler, unknown)
            tasks = [(block, kept, self.table.iloc[numbers[block][kept]]) for block, kept in pieces]
            for name, block, slab in spread(work, tasks, f"Climatology of {variable}", threaded=True):
                yield name, (*[index] * len(self.leading), ..., *block), slab
