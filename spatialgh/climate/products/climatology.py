"""Posterior climatologies at sites or on a grid, computed a slab at a time."""

import warnings
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from spatialgh.climate.daily import lattice_cut
from spatialgh.climate.products import change, statistics
from spatialgh.climate.products.axes import CLIMATOLOGICAL_MEAN, described_axes, period_axes, units_of
from spatialgh.climate.products.product import Product
from spatialgh.climate.seasons import Periods
from spatialgh.climate.spatial.surfaces import Surfaces
from spatialgh.cluster import spread
from spatialgh.errors import DataWarning, InputError, listed
from spatialgh.stations.conventions.writing import (
    NUMBER,
    as_difference,
    file_attributes,
    per_decade,
)

SLAB = 300_000  # places, times days of the quadrature
MOST_DRAWS = 2000


@dataclass(frozen=True)
class Request:
    periods: Periods
    quantiles: list[float]
    below: list[float]
    above: list[float]
    parameters: bool
    draws: int
    target: str
    max_distance_km: float | None
    seed: int
    changes: list[tuple[change.Contrast, dict[str, Surfaces]]]  # with each variable's surfaces

    def outputs(self, surfaces: Surfaces, units: dict[str, str]) -> dict[str, tuple[dict[str, Any], dict[str, str]]]:
        """Each result's leading axes and its attributes. `units` are those of the daily variable."""
        quantiles: dict[str, Any] = {"probability": self.quantiles}
        kinds = {"quantile": (quantiles, "quantile", units), "mean": ({}, "mean", units)}
        for side, thresholds in (("below", self.below), ("above", self.above)):
            if thresholds:
                kinds[side] = ({side: thresholds}, f"share of days {side} the threshold", NUMBER)
        for contrast, _ in self.changes:
            own = per_decade(units) if contrast.name == "trend" else as_difference(units)
            kinds[f"quantile_{contrast.name}"] = quantiles, f"quantile's {contrast.description}", own
            kinds[f"mean_{contrast.name}"] = {}, f"mean's {contrast.description}", own
        if self.parameters:
            names = [parameter.name for parameter in surfaces.marginal.parameters]
            what = f"parameter ({names[0]} and {names[1]} in {units['units']})"
            kinds["parameter"] = {"parameter": names}, what, NUMBER
        outputs = {}
        for kind, (axes, what, own) in kinds.items():
            estimate = {"long_name": f"posterior mean of the {what}", "ancillary_variables": f"{kind}_sd", **own}
            if kind in ("mean", "below", "above"):  # CF has no method for a quantile
                estimate["cell_methods"] = CLIMATOLOGICAL_MEAN
            outputs[f"{kind}_mean"] = axes, estimate
            outputs[f"{kind}_sd"] = (
                axes,
                {"long_name": f"posterior standard deviation of the {what}", **as_difference(own)},
            )
        if units == surfaces.variable.unit_attributes and "standard_name" in surfaces.variable.attributes:
            outputs["mean_mean"][1]["standard_name"] = surfaces.variable.attributes["standard_name"]
        if self.draws:
            axes = {"draw": np.arange(self.draws), **quantiles}
            outputs["quantile_draws"] = axes, {"long_name": "posterior draw of the quantile", **units}
        return outputs


def _results(
    variable: str, surfaces: Surfaces, request: Request, places: pd.DataFrame, sampler: Any
) -> dict[str, np.ndarray]:
    """Arrays of shape (..., places, periods)."""
    marginal, at_station = surfaces.marginal, request.target == "station"
    posterior = statistics.Posterior(marginal, request.periods, surfaces.at(places, at_station))
    found: dict[str, Any] = {"mean": posterior.statistic(statistics.mean, 0.0)}
    found["quantile"] = np.stack([posterior.statistic(statistics.quantile, p) for p in request.quantiles], axis=1)
    found["quantile"] = statistics.censored_moments(marginal.support, *found["quantile"])
    if request.changes:
        mean, (low, high) = (
            found["mean"][0],
            (posterior.centre.statistic(statistics.quantile, p) for p in (0.1587, 0.8413)),
        )
        rows = [(None, 0 * mean), *zip(request.quantiles, found["quantile"][0] - mean, strict=True)]
        slopes = [
            change.slopes(request.periods, mean if marginal.multiplicative else 1.0, gap, (high - low) / 2, p)
            for p, gap in rows
        ]
        for contrast, changed in request.changes:
            at = changed[variable].at(places, station_term=False)  # change at one station alone is its history
            moments = np.array([[np.vecdot(slope, at.mean).T, np.sqrt(at.variance(slope)).T] for slope in slopes])
            found |= {f"mean_{contrast.name}": moments[0], f"quantile_{contrast.name}": moments[1:].swapaxes(0, 1)}
    if request.parameters:
        found["parameter"] = np.stack(
            [posterior.statistic(statistics.parameter, k) for k in range(marginal.count + 1)], 1
        )
    steps = surfaces.network.steps[surfaces.network.nearest(places)[1]]
    own, stations = surfaces.network.matches(places)
    steps[own] = surfaces.network.steps[stations]
    if not at_station:
        steps[:] = 1e-6 * marginal.scale
    for side, thresholds in (("below", request.below), ("above", request.above)):
        shares = []
        for threshold in thresholds:
            cuts = lattice_cut(threshold, steps, surfaces.variable, side == "above")
            over, under = (cuts > marginal.support[1])[:, None], (cuts <= marginal.support[0])[:, None]
            share, sd = np.array(posterior.below(cuts)) * ~(over | under)
            share += over
            shares.append((1 - share if side == "above" else share, sd))
        found |= {side: np.stack(shares, axis=1)} if shares else {}
    results = {f"{kind}_{moment}": pair[k] for kind, pair in found.items() for k, moment in enumerate(["mean", "sd"])}
    if request.draws:
        links = marginal.at(sampler(places).reshape(request.draws * len(places), -1), request.periods.phases)
        climate = statistics.Climate(marginal, request.periods, links)
        drawn = np.array([climate.statistic(statistics.quantile, p) for p in request.quantiles])
        drawn = drawn.reshape(len(drawn), request.draws, len(places), -1).swapaxes(0, 1)
        results["quantile_draws"] = np.clip(drawn, *marginal.support)
    return results


def _slabs(variable: str, part: Surfaces, request: Request, sampler: Any, unknown: Any, task: Any) -> Iterator[Any]:
    """Each output in one block of places, of which those that are `kept` are computed."""
    block, kept, places = task
    seed = [request.seed, zlib.crc32(variable.encode()), int(places.index[0])]
    draw = sampler and partial(sampler, rng=np.random.default_rng(seed))
    for name, values in _results(variable, part, request, places, draw).items():
        slab = np.full((*values.shape[:-2], values.shape[-1], *kept.shape), np.nan, np.float32)
        slab[..., kept] = np.where(unknown, np.nan, values).swapaxes(-1, -2)
        yield name, block, slab


class Climatology(Product):
    def __init__(
        self, parts: Mapping[str, Surfaces], places: xr.Dataset, request: Request, attributes: dict[str, Any]
    ) -> None:
        if not 0 <= request.draws <= MOST_DRAWS:
            raise InputError(f"draws must lie between 0 and {MOST_DRAWS:,}, not {request.draws}.")
        super().__init__(parts, places, request.max_distance_km)
        units = units_of([part.variable for part in parts.values()])
        self.request, self.outputs = request, request.outputs(next(iter(parts.values())), units)
        self.leading = {"variable": list(parts)} if len(parts) > 1 else {}
        axes = self.leading | {name: labels for own, _ in self.outputs.values() for name, labels in own.items()}
        first, last = map(int, attributes["years"].split("-"))
        self.skeleton = self.skeleton.assign_coords(described_axes(axes, units))
        self.skeleton = self.skeleton.assign_coords(period_axes(request.periods, first, last))
        descriptions = [part.variable.description for part in parts.values()]
        title = f"Climatology for {first}-{last} of the {' and of the '.join(descriptions)}"
        self.skeleton.attrs |= {
            **file_attributes(title, "climatology"),
            "quantity": "; ".join(descriptions),
            "target": request.target,
            "time_coverage_start": f"{first:04}-01-01",
            "time_coverage_end": f"{last:04}-12-31",
            **attributes,
        }

    def layout(self, name: str) -> tuple[dict[str, int], dict[str, str]]:
        axes, about = self.outputs[name]
        dims = [*self.leading, *axes, self.request.periods.dimension, *self.dims]
        return {str(dim): self.skeleton.sizes[dim] for dim in dims}, about

    def slabs(self) -> Iterator[tuple[str, tuple[Any, ...], np.ndarray]]:
        request = self.request
        size = max(1, SLAB // (request.periods.phases.size * (1 + request.draws // 2)))
        width = int(np.prod(self.shape[1:]))
        blocks = [
            (slice(row, row + max(1, size // width)),) + (slice(None),) * (len(self.shape) - 1)
            for row in range(0, self.shape[0], max(1, size // width))
        ]
        if size < width:
            blocks = [(rows, slice(column, column + size)) for rows, _ in blocks for column in range(0, width, size)]
        numbers, rng = np.arange(len(self.table)).reshape(self.shape), np.random.default_rng(request.seed)
        for index, (variable, part) in enumerate(self.parts.items()):
            sampler = part.sampler(request.draws, request.target == "station", rng) if request.draws else None
            unknown = ~part.knows(request.periods.phases).all(1)
            if unknown.any():
                periods = f"{request.periods.dimension} {listed(request.periods.labels[unknown], 12)}"
                warnings.warn(f"No station has data for {periods}, so it comes out missing.", DataWarning, 4)
            pieces = [(block, self.usable[index][numbers[block]]) for block in blocks]
            pieces = [(block, kept) for block, kept in pieces if kept.any()]
            part.at(part.network.stations[:1], station_term=True)  # solves the fields once, for all workers
            work = partial(_slabs, variable, part, request, sampler, unknown)
            tasks = [(block, kept, self.table.iloc[numbers[block][kept]]) for block, kept in pieces]
            for name, block, slab in spread(work, tasks, f"Climatology of {variable}", threads=2):
                yield name, (*[index] * len(self.leading), ..., *block), slab
