"""Posterior climatologies at sites or on a grid, computed a slab at a time."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import netCDF4
import numpy as np
import pandas as pd
import psutil
import xarray as xr

from spatialgh import files
from spatialgh.climate import statistics
from spatialgh.climate.daily import DESCRIPTIONS, lattice_cut
from spatialgh.climate.seasons import Periods
from spatialgh.climate.surfaces import Surfaces
from spatialgh.errors import DataWarning, InputError, listed
from spatialgh.progress import each
from spatialgh.stations.contents import ATTRIBUTES
from spatialgh.tables import Table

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

    def outputs(self, surfaces: Surfaces) -> dict[str, tuple[dict[str, Any], str, str]]:
        """Each result's leading axes, description and units."""
        quantiles: dict[str, Any] = {"probability": self.quantiles}
        kinds = {"quantile": (quantiles, "quantile", "degC"), "mean": ({}, "mean", "degC")}
        for side, thresholds in (("below", self.below), ("above", self.above)):
            if thresholds:
                kinds[side] = ({side: thresholds}, f"share of days {side} the threshold", "1")
        if self.parameters:
            kinds["parameter"] = (
                {"parameter": surfaces.marginal.reported},
                "parameter (median and scale in degC)",
                "1",
            )
        outputs = {
            f"{kind}_{moment}": (axes, f"posterior {words} of the {what}", units)
            for kind, (axes, what, units) in kinds.items()
            for moment, words in (("mean", "mean"), ("sd", "standard deviation"))
        }
        if self.draws:
            outputs["quantile_draws"] = (
                {"draw": np.arange(self.draws), **quantiles},
                "posterior draw of the quantile",
                "degC",
            )
        return outputs


def _results(surfaces: Surfaces, request: Request, places: pd.DataFrame, sampler: Any) -> dict[str, np.ndarray]:
    """Arrays of shape (..., places, periods)."""
    marginal, at_station = surfaces.marginal, request.target == "station"
    posterior = statistics.Posterior(marginal, request.periods, surfaces.at(places, at_station))
    found: dict[str, Any] = {"mean": posterior.statistic(statistics.mean, 0.0)}
    found["quantile"] = np.stack([posterior.statistic(statistics.quantile, p) for p in request.quantiles], axis=1)
    if marginal.positive:
        found["quantile"] = statistics.censored_moments(*found["quantile"])
    if request.parameters:
        found["parameter"] = np.stack(
            [posterior.statistic(statistics.parameter, k) for k in range(marginal.count + 1)], 1
        )
    steps = surfaces.network.stations["step"].to_numpy()[surfaces.network.nearest(places)[1]]
    own, stations = surfaces.network.matches(places)
    steps[own] = surfaces.network.stations["step"].to_numpy()[stations]
    for side, thresholds in (("below", request.below), ("above", request.above)):
        shares = []
        for threshold in thresholds:
            cuts = lattice_cut(threshold, steps if at_station else 0 * steps + 1e-6, side == "above")
            share, sd = np.array(posterior.below(cuts)) * ((cuts > 0) | (not marginal.positive))[:, None]
            shares.append((1 - share if side == "above" else share, sd))
        found |= {side: np.stack(shares, axis=1)} if shares else {}
    results = {f"{kind}_{moment}": pair[k] for kind, pair in found.items() for k, moment in enumerate(["mean", "sd"])}
    if request.draws:
        links = marginal.at(sampler(places).reshape(request.draws * len(places), -1), request.periods.phases)
        climate = statistics.Climate(marginal, request.periods, links)
        drawn = np.array([climate.statistic(statistics.quantile, p) for p in request.quantiles])
        drawn = drawn.reshape(len(drawn), request.draws, len(places), -1).swapaxes(0, 1)
        results["quantile_draws"] = np.maximum(drawn, 0) if marginal.positive else drawn
    return results


class Climatology:
    """The work of one call: `skeleton` has the coordinates and masks, and `slabs` yields the rest."""

    def __init__(
        self, parts: Mapping[str, Surfaces], places: xr.Dataset, request: Request, attributes: dict[str, Any]
    ) -> None:
        if not 0 <= request.draws <= MOST_DRAWS:
            raise InputError(f"draws must lie between 0 and {MOST_DRAWS:,}, not {request.draws}.")
        self.parts, self.request, first = parts, request, next(iter(parts.values()))
        self.dims = list(dict.fromkeys([*places["lat"].dims, *places["lon"].dims]))
        self.shape = tuple(places.sizes[dim] for dim in self.dims)
        template = xr.DataArray(np.broadcast_to(0, self.shape), dims=self.dims)
        self.table = Table.of(
            places.assign(_=template)[["_", *places.data_vars]], ["lon", "lat", *places.data_vars], ["station_id"]
        ).frame
        self.usable, distance, extrapolated = self._masks()
        self.outputs = request.outputs(first)
        self.leading = {"variable": list(parts)} if len(parts) > 1 else {}
        axes = {name: labels for own, _, _ in self.outputs.values() for name, labels in own.items()}
        stations = pd.concat([part.network.stations for part in parts.values()]).drop_duplicates("station_id")

        def flags(values: Any, meaning: str) -> tuple[Any, ...]:
            about = {"long_name": meaning, "flag_values": np.array([0, 1], np.int8), "flag_meanings": "no yes"}
            return self.dims, values.reshape(self.shape).astype(np.int8), about

        self.skeleton = places.assign(
            distance=(
                self.dims,
                distance.reshape(self.shape),
                {"long_name": "distance to the nearest station", "units": "km"},
            ),
            computed=flags(self.usable.any(0), "the place has its covariates and a station nearby"),
            extrapolated=flags(extrapolated, "a covariate lies beyond its values at the stations"),
            station_lon=("station", stations["lon"].to_numpy(), {"units": ATTRIBUTES["lon"]["units"]}),
            station_lat=("station", stations["lat"].to_numpy(), {"units": ATTRIBUTES["lat"]["units"]}),
        ).assign_coords({**self.leading, **axes, request.periods.dimension: request.periods.labels})
        descriptions = "; ".join(DESCRIPTIONS[part.quantity] for part in parts.values())
        self.skeleton.attrs = {
            "Conventions": "CF-1.11",
            "quantity": descriptions,
            "target": request.target,
            **attributes,
        }

    def _masks(self) -> tuple[np.ndarray, ...]:
        """Where each variable is computed; the distance to a station; and where covariates are extrapolated."""
        table, usable = self.table, []
        located = np.isfinite(table[["lon", "lat"]].to_numpy(float)).all(1)
        complete = np.isfinite(table.drop(columns="station_id", errors="ignore").to_numpy(float)).all(1)
        distance, extrapolated = np.full(len(table), np.nan, np.float32), np.zeros(len(table), bool)
        for part in self.parts.values():
            own = np.full(len(table), np.nan)
            own[located] = part.network.nearest(table[located])[0]
            reach = self.request.max_distance_km or part.network.reach_km
            kept = complete & (own <= reach)
            kept[kept] = part.covers(table[kept])
            self._report(complete, kept, own, reach)
            distance = np.fmax(distance, own, dtype=np.float32)
            extrapolated |= kept & part.network.extrapolates(table)
            usable.append(kept)
        return np.array(usable), distance, extrapolated

    def _report(self, complete: np.ndarray, kept: np.ndarray, distance: np.ndarray, reach: float) -> None:
        if not complete.any():
            raise InputError(f"No place has all of {listed(self.table.columns.drop('station_id', errors='ignore'))}.")
        far = complete & ~kept
        if not kept.any():
            raise InputError(
                f"Every place is far outside the network: the nearest is {distance[far].min():,.0f} km from a station, "
                f"and the fit reaches {reach:,.0f} km. Check that lon and lat are not swapped, and the sign of lon."
            )
        if self.dims == ["site"]:
            names = self.table.get(
                "station_id", "site " + (self.table.index + 1).astype(str).to_series(self.table.index)
            )
            causes = {
                f"over {reach:,.0f} km from every station, or outside the mesh": far,
                "without a coordinate or a covariate": ~complete,
            }
            for cause, rows in causes.items():
                if rows.any():
                    warnings.warn(
                        f"These are {cause}, so they come out missing: {listed(names[rows])}.", DataWarning, 5
                    )

    def layout(self, name: str) -> tuple[dict[str, int], dict[str, str]]:
        """An output's dimensions with their sizes, and its attributes."""
        axes, description, units = self.outputs[name]
        dims = [*self.leading, *axes, self.request.periods.dimension, *self.dims]
        return {str(dim): self.skeleton.sizes[dim] for dim in dims}, {"long_name": description, "units": units}

    def slabs(self) -> Iterator[tuple[str, tuple[Any, ...], np.ndarray]]:
        """An output's name, an index into it, and the values there."""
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
            for block in each(blocks, f"Climatology of {variable}"):
                kept = self.usable[index][numbers[block]]
                if kept.any():
                    for name, values in _results(part, request, self.table.iloc[numbers[block][kept]], sampler).items():
                        slab = np.full((*values.shape[:-2], values.shape[-1], *kept.shape), np.nan, np.float32)
                        slab[..., kept] = np.where(unknown, np.nan, values).swapaxes(-1, -2)
                        yield name, (*[index] * len(self.leading), ..., *block), slab

    def in_memory(self) -> xr.Dataset:
        layouts = {name: self.layout(name) for name in self.outputs}
        needed = 4 * sum(np.prod(list(sizes.values()), dtype=float) for sizes, _ in layouts.values())
        if needed > psutil.virtual_memory().available / 2:
            raise InputError(
                f"This climatology takes {needed / 1e9:,.0f} GB. Give out= to write it to a file in pieces."
            )
        arrays = {name: np.full(list(sizes.values()), np.nan, np.float32) for name, (sizes, _) in layouts.items()}
        for name, index, values in self.slabs():
            arrays[name][index] = values
        return self.skeleton.assign(
            {name: (list(sizes), arrays[name], about) for name, (sizes, about) in layouts.items()}
        )

    def write(self, path: files.PathLike) -> None:
        auxiliary = " ".join(str(name) for name in self.skeleton.coords if name not in self.skeleton.dims)
        with files.replacing(path) as draft:
            self.skeleton.drop_encoding().to_netcdf(draft, engine="netcdf4")
            with netCDF4.Dataset(draft, "a") as file:
                for name in self.outputs:
                    sizes, attributes = self.layout(name)
                    variable = file.createVariable(name, "f4", tuple(sizes), fill_value=np.float32("nan"))
                    variable.setncatts(attributes | ({"coordinates": auxiliary} if auxiliary else {}))
                for name, index, values in self.slabs():
                    file[name][index] = values
