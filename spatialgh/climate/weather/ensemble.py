"""Daily ensembles at sites or on a grid, a member and a block of days at a time.

A conditional member is a free one, plus the kriged misses of that same free member at the stations.
"""

import itertools
import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from spatialgh.climate.products.product import Product
from spatialgh.climate.products.slabs import Output, Slab
from spatialgh.climate.seasons import elapsed_years
from spatialgh.climate.weather.generator import VariableWeather, WeatherGenerator, correlation, transformed
from spatialgh.climate.weather.process import Autoregressions, FieldCoordinates, correlated
from spatialgh.cluster import in_threads, spread
from spatialgh.errors import InputError, check_count, warn
from spatialgh.progress import each
from spatialgh.stations.conventions.writing import TIME, file_attributes
from spatialgh.stations.dates import parse_dates
from spatialgh.stations.variables import TMAX, TMIN

SLAB = 1_500_000  # places or vertices, times days
DRAWN = 400_000  # places, times members, whose climate is drawn at once
TASK = 16_000_000  # values of one variable that a worker sends back
MARGIN = 45  # days of observations on each side of a conditional run
MOST_MEMBERS = 10_000
MEMBER = {"standard_name": "realization", "long_name": "member of the ensemble", "units": "1"}
NAMES = {"mean": "tmean"}  # Other variables keep the names that the fit has for them.


class Ensemble(Product):
    def __init__(
        self,
        generator: WeatherGenerator,
        places: xr.Dataset,
        days: np.ndarray,
        members: int,
        conditional: bool,
        seed: int,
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
            text = f"{unknown.sum():,} days are at a time of year without data, and come out missing."
            warn(text)
        self.kept, self.days = self.usable.all(0), days
        if not self.kept.any():
            raise InputError("No place is near both a station with the mean and a station with the range.")
        self.places, self.skeleton["computed"].data = self.table[self.kept], np.int8(self.kept).reshape(self.shape)
        self.window = np.arange(max(days[0] - MARGIN, first), min(days[-1] + MARGIN, last) + 1) if conditional else days
        self.fields = [self._coordinates(weather) for weather in generator.variables]
        length = max(1, SLAB // max(len(self.table), *(field.size for fields in self.fields for field in fields), 1))
        self.blocks = [slice(k, min(k + length, len(self.window))) for k in range(0, len(self.window), length)]
        variables = {NAMES.get(name, name): part.variable for name, part in self.parts.items()}
        variables |= {extreme.name: extreme for extreme in (TMAX, TMIN) if generator.coupling}
        self.outputs = {
            name: Output(("member", "time", *self.dims), {"long_name": v.description, "units": v.units, **v.attributes})
            for name, v in variables.items()
        }
        time = days.astype("datetime64[D]").astype("datetime64[s]")
        self.skeleton.coords.update({"member": ("member", np.arange(members), MEMBER), "time": ("time", time, TIME)})
        kind = "conditioned on the observations" if conditional else "free-running"
        self.skeleton.attrs |= file_attributes(f"Simulated daily weather, {kind}", "simulate")

    def _coordinates(self, weather: VariableWeather) -> list[FieldCoordinates]:
        stations = weather.process.network.stations[: None if self.conditional else 0]
        return [field.coordinates(self.places, stations, len(self.window)) for field in weather.process.fields]

    def slabs(self) -> Iterator[Slab]:
        size = len(self.table) * len(self.days)
        group = max(1, min(DRAWN // len(self.places), TASK // size, 25))
        groups = list(itertools.batched(range(self.members), group, strict=False))
        if size > 4 * TASK:  # too much to send back whole, so it streams from here
            return (slab for members in groups for slab in self._members(members))
        return spread(self._members, groups, "Simulating")

    def _members(self, members: tuple[int, ...]) -> Iterator[Slab]:
        """Yield the members' slabs. Small members are simulated side by side."""
        rng = np.random.default_rng([self.seed, members[0], 9])
        coupling = self.generator.coupling.at(self.places, True).mean if self.generator.coupling else None
        draws = [part.sampler(len(members), True, rng)(self.places, rng) for part in self.parts.values()]
        member, tasks = partial(self._member, coupling), zip(members, *draws, strict=True)
        stations = max(len(weather.scores) for weather in self.generator.variables) * self.conditional
        if len(members) > 1 and max(len(self.table), stations) * len(self.window) <= SLAB:
            return in_threads(member, tasks)
        return itertools.chain.from_iterable(map(member, tasks))

    def _member(self, coupling: Any, task: tuple[Any, ...]) -> Iterator[Slab]:
        """Yield the slabs of a member and its coefficients. While one block becomes values, the next one is drawn."""
        (member, *coefficients), variables = task, self.generator.variables
        stream = self._conditioned_scores if self.conditional else self._free_scores
        streams = [stream(weather, self.fields[k], [self.seed, member, k]) for k, weather in enumerate(variables)]
        scores = (
            (self.window[block], list(in_threads(lambda stream: [next(stream)], streams)))
            for block in each(self.blocks, "Simulating")
        )
        return in_threads(lambda pair: self._slab(member, pair[0], pair[1], coefficients, coupling), scores)

    def _free_scores(self, weather: VariableWeather, fields: list[FieldCoordinates], seed: list[int]) -> Iterator[Any]:
        """Yield one variable's normal scores at the places, for each block of days."""
        noise = Autoregressions(weather.process.shares[0], len(self.places), np.random.default_rng([*seed, 1]))
        to_places = [field.to_places for field in fields]
        for block, drawn in zip(self.blocks, weather.process.draws(fields, self.blocks, seed), strict=True):
            yield noise.next(block.stop - block.start) + _projected(to_places, drawn)

    def _conditioned_scores(
        self, weather: VariableWeather, fields: list[FieldCoordinates], seed: list[int]
    ) -> Iterator[np.ndarray]:
        """Yield the same scores, moved so that they agree with the observed ones."""
        process, rng = weather.process, np.random.default_rng([*seed, 1])
        noise = Autoregressions(process.shares[0], len(self.places), rng)
        free = Autoregressions(process.shares[0], len(weather.scores), rng).next(len(self.window))
        for block, drawn in zip(self.blocks, process.draws(fields, self.blocks, seed), strict=True):
            free[:, block] += _projected([field.to_stations for field in fields], drawn)
        weights = process.kriging_weights(weather.scores[:, self.window - self.generator.days[0]] - free)
        fitted, stations = process.network.matches(self.places)
        known = (free + process.between_stations(weights))[stations]
        by_field = list(zip(fields, correlated(process.shares[1:], weights), strict=True))
        for block, drawn in zip(self.blocks, process.draws(fields, self.blocks, seed), strict=True):
            moves = (field.with_stations @ spread_in_time[:, block] for field, spread_in_time in by_field)
            moved = map(np.add, drawn, moves, strict=True)
            scores = noise.next(block.stop - block.start) + _projected([field.to_places for field in fields], moved)
            scores[fitted] = known[:, block]
            yield scores

    def _slab(
        self, member: int, days: np.ndarray, scores: list[np.ndarray], coefficients: list[np.ndarray], coupling: Any
    ) -> Iterator[Slab]:
        """Turn one member's normal scores on some days into each output's values."""
        wanted = (self.days[0] <= days) & (days <= self.days[-1])
        if not wanted.any():
            return
        days, scores, values = days[wanted], [z[:, wanted] for z in scores], {}
        if coupling is not None:
            r = correlation(coupling, days)
            scores[1] = r * scores[0] + np.sqrt(1 - r * r) * scores[1]
        for k, (name, part) in enumerate(self.parts.items()):
            simulated = transformed(part.marginal, coefficients[k], days, scores[k], to_scores=False)
            simulated[:, ~part.knows(elapsed_years(days) % 1)] = np.nan
            if self.conditional:
                fitted, stations = part.network.matches(self.places)
                seen = self.generator.variables[k].values[np.ix_(stations, days - self.generator.days[0])]
                simulated[fitted] = np.where(np.isnan(seen), simulated[fitted], seen)
            values[NAMES.get(name, name)] = simulated
        if coupling is not None:
            values |= {name: values["tmean"] + sign * values["range"] / 2 for name, sign in (("tmax", 1), ("tmin", -1))}
        index = member, slice(days[0] - self.days[0], days[-1] + 1 - self.days[0])
        for name, simulated in values.items():
            slab = np.full((len(days), len(self.table)), np.nan, np.float32)
            slab[:, self.kept] = simulated.T
            yield name, index, slab.reshape(-1, *self.shape)


def _projected(projectors: list[Any], fields: Iterable[np.ndarray]) -> Any:
    return sum(projector @ field for projector, field in zip(projectors, fields, strict=True))


def days_between(start: Any, end: Any) -> np.ndarray:
    """Return the day numbers, with both ends. An end that is only a year or a month means its last day."""
    spelt = pd.Series([str(start), str(end)], ["start", "end"], name="the date")
    first, last = parse_dates(spelt, "start and end").to_numpy().astype("datetime64[D]")
    if whole := re.fullmatch(r"\d{4}(-\d\d)?", spelt["end"].strip()):
        last = np.datetime64(pd.Period(whole[0]).end_time, "D")
    if last < first:
        raise InputError(f"The end, {last}, is before the start, {first}.")
    return np.arange(first.astype(int), last.astype(int) + 1)
