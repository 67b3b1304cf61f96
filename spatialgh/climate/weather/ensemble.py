"""Daily ensembles at sites or on a grid, a member and a block of days at a time.

A conditional member is a free one, plus the kriged misses of that same free member at the stations.
"""

import re
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from spatialgh.climate.products.product import Product
from spatialgh.climate.seasons import elapsed_years
from spatialgh.climate.weather.generator import Generator, Source, correlation, mapped
from spatialgh.climate.weather.process import Autoregressions, correlated
from spatialgh.cluster import spread
from spatialgh.errors import DataWarning, InputError, check_count
from spatialgh.progress import each
from spatialgh.stations.conventions.writing import TIME, file_attributes
from spatialgh.stations.dates import parse_dates
from spatialgh.stations.variables import TMAX, TMIN

SLAB = 4_000_000  # places or vertices, times days
TASK = 16_000_000  # values of one variable that a worker sends back
MARGIN = 45  # days of observations on each side of a conditional run
MOST_MEMBERS = 10_000
MEMBER = {"standard_name": "realization", "long_name": "member of the ensemble", "units": "1"}
NAMES = {"mean": "tmean"}  # Other variables keep the names that the fit has for them.


class Ensemble(Product):
    def __init__(
        self, generator: Generator, places: xr.Dataset, days: np.ndarray, members: int, conditional: bool, seed: int
    ) -> None:
        check_count("members", members, most=MOST_MEMBERS)
        first, last = generator.days[[0, -1]]
        if conditional and (days[0] < first or days[-1] > last):
            span = " to ".join(map(str, generator.days[[0, -1]].astype("datetime64[D]")))
            raise InputError(f"Conditional weather lies within the fit's days, {span}.")
        super().__init__(generator.parts, places, None)
        self.generator, self.members, self.conditional, self.seed = generator, members, conditional, seed
        unknown = ~np.all([part.knows(elapsed_years(days) % 1) for part in self.parts.values()], axis=0)
        if unknown.all():
            raise InputError("No station has data at this time of year, so its weather is unknown.")
        if unknown.any():
            warnings.warn(
                f"{unknown.sum():,} days are at a time of year without data, and come out missing.", DataWarning, 4
            )
        self.kept, self.days = self.usable.all(0), days
        if not self.kept.any():
            raise InputError("No place is near both a station with the mean and a station with the range.")
        self.places, self.skeleton["computed"].data = self.table[self.kept], np.int8(self.kept).reshape(self.shape)
        self.window = np.arange(max(days[0] - MARGIN, first), min(days[-1] + MARGIN, last) + 1) if conditional else days
        length = max(1, SLAB // max(len(self.table), *(len(part.network.mesh) for part in self.parts.values())))
        self.blocks = [
            slice(start, min(start + length, len(self.window))) for start in range(0, len(self.window), length)
        ]
        self.outputs = {NAMES.get(name, name): part.variable for name, part in self.parts.items()}
        self.outputs |= {extreme.name: extreme for extreme in (TMAX, TMIN) if generator.coupling}
        time = days.astype("datetime64[D]").astype("datetime64[s]")
        self.skeleton = self.skeleton.assign_coords(
            member=("member", np.arange(members), MEMBER), time=("time", time, TIME)
        )
        kind = "conditioned on the observations" if conditional else "free-running"
        self.skeleton.attrs |= file_attributes(f"Simulated daily weather, {kind}", "simulate")

    def layout(self, name: str) -> tuple[dict[str, int], dict[str, str]]:
        sizes = {str(dim): self.skeleton.sizes[dim] for dim in ("member", "time", *self.dims)}
        variable = self.outputs[name]
        return sizes, {"long_name": variable.description, "units": variable.units, **variable.attributes}

    def slabs(self) -> Iterator[tuple[str, tuple[Any, ...], np.ndarray]]:
        size = len(self.table) * len(self.days)
        group = max(1, min(SLAB // (10 * len(self.places)), TASK // size, 25))
        groups = [range(start, min(start + group, self.members)) for start in range(0, self.members, group)]
        if size > 4 * TASK:  # too much to send back whole, so it streams from here
            return (slab for members in groups for slab in self._members(members))
        return spread(self._members, groups, "Simulating")

    def _members(self, members: range) -> Iterator[tuple[str, tuple[Any, ...], np.ndarray]]:
        rng, sources = np.random.default_rng([self.seed, members.start, 9]), self.generator.sources.values()
        coupling = self.generator.coupling_at(self.places)
        projectors = [[field.projector(self.places) for field in source.process.fields] for source in sources]
        draws = [part.sampler(len(members), True, rng)(self.places, rng) for part in self.parts.values()]
        stream = self._conditioned_scores if self.conditional else self._free_scores
        for member, *coefficients in zip(members, *draws, strict=True):
            pairs = enumerate(zip(sources, projectors, strict=True))
            streams = [stream(*own, [self.seed, member, k]) for k, own in pairs]
            for block, *scores in zip(each(self.blocks, "Simulating"), *streams, strict=True):
                yield from self._slab(member, self.window[block], scores, coefficients, coupling)

    def _free_scores(self, source: Source, projectors: list[Any], seed: list[int]) -> Iterator[np.ndarray]:
        """One process at the places, for each block."""
        noise = Autoregressions(source.process.shares[0], len(self.places), np.random.default_rng([*seed, 1]))
        for block, fields in zip(self.blocks, source.process.on_mesh(self.blocks, seed), strict=True):
            yield noise.next(block.stop - block.start) + _projected(projectors, fields)

    def _conditioned_scores(self, source: Source, projectors: list[Any], seed: list[int]) -> Iterator[np.ndarray]:
        process, rng = source.process, np.random.default_rng([*seed, 1])
        noise = Autoregressions(process.shares[0], len(self.places), rng)
        free = Autoregressions(process.shares[0], len(source.scores), rng).next(len(self.window)).astype(float)
        at_stations = [field.projector(process.network.stations) for field in process.fields]
        for block, fields in zip(self.blocks, process.on_mesh(self.blocks, seed), strict=True):
            free[:, block] += _projected(at_stations, fields)
        weights = process.kriging_weights(source.scores[:, self.window - self.generator.days[0]] - free)
        own, stations = process.network.matches(self.places)
        known, pulls = (free + process.between_stations(weights))[stations], correlated(process.shares[1:], weights)
        for block, fields in zip(self.blocks, process.on_mesh(self.blocks, seed), strict=True):
            moves = (field.with_stations @ pull[:, block] for field, pull in zip(process.fields, pulls, strict=True))
            scores = noise.next(block.stop - block.start) + _projected(
                projectors, map(np.add, fields, moves, strict=True)
            )
            scores[own] = known[:, block]
            yield scores

    def _slab(
        self, member: int, days: np.ndarray, scores: list[np.ndarray], coefficients: list[np.ndarray], coupling: Any
    ) -> Iterator[tuple[str, tuple[Any, ...], np.ndarray]]:
        wanted = (self.days[0] <= days) & (days <= self.days[-1])
        if not wanted.any():
            return
        days, scores, values = days[wanted], [own[:, wanted] for own in scores], {}
        if coupling is not None:
            r = correlation(coupling, days)
            scores[1] = r * scores[0] + np.sqrt(1 - r * r) * scores[1]
        for (variable, part), z, drawn in zip(self.parts.items(), scores, coefficients, strict=True):
            values[NAMES.get(variable, variable)] = simulated = mapped(part.marginal, drawn, days, z, to_scores=False)
            simulated[:, ~part.knows(elapsed_years(days) % 1)] = np.nan
            if self.conditional:
                own, stations = part.network.matches(self.places)
                seen = self.generator.sources[variable].values[np.ix_(stations, days - self.generator.days[0])]
                simulated[own] = np.where(np.isnan(seen), simulated[own], seen)
        if coupling is not None:
            values |= {name: values["tmean"] + sign * values["range"] / 2 for name, sign in (("tmax", 1), ("tmin", -1))}
        for name, own in values.items():
            slab = np.full((len(days), len(self.table)), np.nan, np.float32)
            slab[:, self.kept] = own.T
            yield (
                name,
                (member, slice(days[0] - self.days[0], days[-1] + 1 - self.days[0])),
                slab.reshape(-1, *self.shape),
            )


def _projected(projectors: list[Any], fields: Iterable[np.ndarray]) -> Any:
    return sum(projector @ field for projector, field in zip(projectors, fields, strict=True))


def days_between(start: Any, end: Any) -> np.ndarray:
    """Day numbers, with both ends. An end that is only a year or a month means its last day."""
    spelt = pd.Series([str(start), str(end)], ["start", "end"], name="the date")
    first, last = parse_dates(spelt, "start and end").to_numpy().astype("datetime64[D]")
    if whole := re.fullmatch(r"\d{4}(-\d\d)?", spelt["end"].strip()):
        last = np.datetime64(pd.Period(whole[0]).end_time, "D")
    if last < first:
        raise InputError(f"The end, {last}, is before the start, {first}.")
    return np.arange(first.astype(int), last.astype(int) + 1)
