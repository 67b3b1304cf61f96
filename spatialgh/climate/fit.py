"""A fitted station network."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from spatialgh import files
from spatialgh.climate import stored_days
from spatialgh.climate.daily import Daily
from spatialgh.climate.products.change import Contrast, changes
from spatialgh.climate.products.climatology import Climatology, Request
from spatialgh.climate.products.scoring import score_station
from spatialgh.climate.products.validation import findings, station_scores
from spatialgh.climate.records import NO_TABLE, Records
from spatialgh.climate.seasons import PERIODS
from spatialgh.climate.spatial.network import own_label
from spatialgh.climate.spatial.surfaces import Surfaces
from spatialgh.climate.weather.ensemble import Ensemble, days_between
from spatialgh.climate.weather.generator import Generator
from spatialgh.compiled import in_float64
from spatialgh.errors import InputError, check_choice, check_probabilities, listed
from spatialgh.files.companions import NAME, TOKEN, Companion
from spatialgh.geo.places import read_places, station_table
from spatialgh.progress import each
from spatialgh.results.checks import Check, Finding
from spatialgh.results.scores import Scores
from spatialgh.stations.datasets import as_stations
from spatialgh.stations.read import Years, day_range, parse_years
from spatialgh.stations.variables import Variable
from spatialgh.storage import serialiser
from spatialgh.storage.kinds import stored
from spatialgh.storage.verification import verify

type Thresholds = float | Sequence[float] | None
SAVED_APART = (
    "The daily values are in %s. Keep it beside the fit for changes, weather and left-out scores. "
    "%s holds none, and can be handed on alone."
)
logger = logging.getLogger("spatialgh")


def _state(fit: StationFit) -> dict[str, Any]:
    names = ("parts", "years", "skipped", "days_with_data", "method", "note", "breaks", "reading")
    return {name: getattr(fit, name) for name in names} | {"predictions": _check_quantiles(fit.parts)}


def _restored(state: dict[str, Any]) -> StationFit:
    verify(state.pop("predictions"), _check_quantiles(state["parts"]))
    return StationFit(**state)


def _check_quantiles(parts: Mapping[str, Surfaces]) -> dict[str, np.ndarray]:
    return {f"quantiles of {name}": part.check_quantiles() for name, part in parts.items()}


@stored("fit.stations", state=_state, restore=_restored)
@dataclass(frozen=True, eq=False)
class StationFit:
    """What `fit_stations` returns.

    Attributes
    ----------
    years
        The first and last year of the period whose climate is estimated.
    skipped
        The reason for each station that was not fitted.
    breaks
        The breaks that were taken out, as `break_table` gives them.
    path
        The file that the fit was loaded from, if any.
    inputs
        The files and folders that it was fitted to in this process. Its outputs never replace them.
    """

    parts: dict[str, Surfaces]
    years: tuple[int, int]
    skipped: dict[str, str]
    days_with_data: int
    method: str = "two-step"
    note: str = ""
    breaks: pd.DataFrame = field(default_factory=NO_TABLE.copy)
    records: Mapping[str, Records] = field(default_factory=dict)
    reading: str = ""  # what was read, and what was masked
    path: Path | None = None
    inputs: tuple[Path, ...] = ()

    @property
    def stations(self) -> pd.DataFrame:
        """The fitted stations, with the share of the period's days that each has. It serves as `at`."""
        tables = [part.network.stations for part in self.parts.values()]
        table = pd.concat(tables).drop_duplicates("station_id").reset_index(drop=True)
        coverage = table[own_label("days", self.covariates)] / np.diff(day_range(self.years)).item()
        return table.assign(**{own_label("coverage", self.covariates): coverage})

    @property
    def _first(self) -> Surfaces:
        return next(iter(self.parts.values()))

    @property
    def variables(self) -> list[Variable]:
        """The variables that were fitted."""
        return [part.variable for part in self.parts.values()]

    @property
    def covariates(self) -> tuple[str, ...]:
        """The names of the covariates, which every place of a product needs."""
        return self._first.network.covariates

    @in_float64
    def climatology(
        self,
        at: Any = None,
        quantiles: float | Sequence[float] = (0.05, 0.5, 0.95),
        *,
        below: Thresholds = None,
        above: Thresholds = None,
        by: str = "month",
        parameters: bool = False,
        draws: int = 0,
        change: Sequence[Years] | None = None,
        trend: bool = False,
        target: str = "station",
        max_distance_km: float | None = None,
        seed: int = 0,
        out: files.PathLike | None = None,
    ) -> xr.Dataset:
        """The posterior of each month's mean and quantiles, a month being the mixture of its days.

        Parameters
        ----------
        at
            A grid or sites, with lon, lat and the fit's covariates: a Dataset, a DataFrame, or a NetCDF or
            CSV file. A site with a fitted station's `station_id` is that station. Default: the stations.
        below, above
            Thresholds in the variable's units, for the share of days strictly beyond them.
        by
            "day", "month", "season" or "year".
        parameters
            Adds the distribution's parameters.
        draws
            Adds this many spatially coherent draws of the quantiles.
        change
            Two periods within the fit's years, such as ("1961-1990", "1991-2020"). Adds `quantile_change_mean`,
            `quantile_change_sd` and the same for the mean. Breaks are always allowed for.
        trend
            Adds `quantile_trend_mean` and the like: the linear change in a decade, over the fit's years.
        target
            "station" is what a new station there would record, with its rounding. "area" leaves the
            station-level term and the rounding out.
        max_distance_km
            Places farther from every station come out missing. The default follows the stations' spacing.
        out
            A NetCDF file to write in pieces, in bounded memory. The result then reads from it.

        Returns
        -------
        xarray.Dataset
            `quantile_mean`, `quantile_sd`, `mean_mean`, `mean_sd` and the like, on (probability, month, site) or
            (probability, month, lat, lon). A fit of both mean and range adds a first axis, `variable`. `extrapolated`
            marks places with a covariate beyond the stations' values.
        """
        self.check_output(out, at)
        check_choice("by", by, PERIODS)
        check_choice("target", target, ["station", "area"])
        levels = list(dict.fromkeys(check_probabilities("quantiles", quantiles)))
        limits = _thresholds("below", below), _thresholds("above", above)
        contrasts = [Contrast.trend(self.years)] if trend else []
        if change is not None:
            periods = [] if isinstance(change, str) else [years for own in change if (years := parse_years(own))]
            if len(periods) != 2:
                raise InputError(f'change takes two periods, such as ("1961-1990", "1991-2020"), not {change!r}.')
            contrasts.append(Contrast.between(self.years, *periods))
        places = read_places(self.stations if at is None else at, self.covariates)
        changed = [(contrast, changes(self.parts, self._records, contrast)) for contrast in contrasts]
        request = Request(PERIODS[by], levels, *limits, parameters, draws, target, max_distance_km, seed, changed)
        attributes = {
            "years": "{}-{}".format(*self.years),
            "marginal": self._first.marginal.family.name,
            "comment": self.note,
        }
        return Climatology(self.parts, places, request, attributes).result(out)

    @in_float64
    def simulate(
        self,
        at: Any = None,
        *,
        start: Any,
        end: Any,
        members: int = 1,
        conditional: bool = False,
        seed: int = 0,
        out: files.PathLike | None = None,
    ) -> xr.Dataset:
        """Daily weather from `start` to `end`, on (member, time, site) or (member, time, lat, lon).

        A fit of both mean and range gives `tmax`, `tmin`, `tmean` and `range`; any other, its one variable. Each member
        has its own draw of the climate.

        Parameters
        ----------
        at, out
            As for `climatology`.
        conditional
            Whether the members agree with the observations. They then fill gaps at the stations, and map real days.
        """
        self.check_output(out, at)
        days, places = days_between(start, end), read_places(self.stations if at is None else at, self.covariates)
        work = Ensemble(self._generator, places, days, members, conditional, seed)
        work.skeleton.attrs["comment"] = self.note
        return work.result(out)

    def check_output(self, out: files.PathLike | None, *inputs: Any) -> None:
        """Refuse an output that would do harm, such as replacing the fit's own files or one of the other `inputs`."""
        if out is not None:
            files.check_writable(out, self.path, self.inputs, *inputs)

    @cached_property
    def _generator(self) -> Generator:
        return Generator.fit(self.parts, self._records)

    @property
    def _records(self) -> dict[str, Records]:
        if not self.records:
            raise InputError("This needs the daily values, and this fit did not keep them. Fit again.")
        return dict(self.records)

    @property
    def has_days(self) -> bool:
        """Whether the daily values are at hand: the fit kept them, and if it was loaded, its companion can be read."""
        try:
            return bool(self._records)
        except InputError:
            return False

    @in_float64
    def score(self, stations: Any, years: Years = None, level: float = 0.9, seed: int = 0) -> Scores:
        """Score every daily value of fitted or new stations: a Dataset from `read_stations`, or paths."""
        check_probabilities("level", level)
        stations, rng, frames = (
            as_stations(stations, years, variable=self._first.variable),
            np.random.default_rng(seed),
            [],
        )
        table = station_table(stations, self.covariates)
        for variable, part in self.parts.items():
            daily = Daily.of(stations, part.variable)
            rows = np.flatnonzero(np.isfinite(daily.values).any(1))
            lost = table.iloc[rows].isna().any(axis=1).to_numpy() | ~part.covers(table.iloc[rows])
            if lost.any():
                names = listed(table["station_id"].iloc[rows[lost]])
                raise InputError(f"These stations lack a coordinate or a covariate, or lie outside the mesh: {names}.")
            for row in each(rows.tolist(), "Scoring"):
                scores = score_station(part, table.iloc[[row]], daily, row, level, rng)
                frames.append(
                    pd.DataFrame({"variable": variable, "station_id": table["station_id"].iloc[row], **scores})
                )
        if not frames:
            raise InputError("The stations have no values to score.")
        return Scores(pd.concat(frames, ignore_index=True), level)

    @in_float64
    def cross_validate(self, folds: int = 5, *, most: int = 60, level: float = 0.9) -> Scores:
        """Score the days of up to `most` stations, each as a new one: a fold is left out of the smoothing at a time."""
        check_probabilities("level", level)
        if folds < 2 or most < 1 or min(len(part.network.stations) for part in self.parts.values()) < 3:
            raise InputError("Leaving stations out needs at least 2 folds and 3 stations.")
        frames = []
        for variable, part in self.parts.items():
            rows = np.random.default_rng(0).permutation(len(part.network.stations))[:most]
            found = station_scores(part, self._records[variable], rows, folds, level)
            frames += [own.assign(variable=variable) for own in found]
        return Scores(pd.concat(frames, ignore_index=True), level)

    @in_float64
    def check(self) -> Check:
        """Stations that were left out or fit badly, and thin cover, with remedies. It is true if there are none."""
        found = [Finding("stations", line, "Mend them if you need them.") for line in describe_skipped(self.skipped)]
        if (share := self.days_with_data / np.diff(day_range(self.years)).item()) < 0.8:
            found.append(
                Finding("years", f"The data cover only {share:.0%} of the period.", "Fit the years that they cover.")
            )
        records = self.records if self.has_days else {}
        for name, part in self.parts.items():
            found += findings(name, part, records.get(name), self.years[0])
        return Check(tuple(found), {})

    def __repr__(self) -> str:
        length, lines = np.diff(day_range(self.years)).item(), [self.note] if self.note else []
        for part in self.parts.values():
            days = part.network.days
            lines.append(
                f"{part.variable.description.capitalize()}, {self.years[0]}-{self.years[1]}: "
                f"{part.marginal.family.name} marginals{' and neural surfaces' * bool(part.trend)} "
                f"by the {self.method} method, on {len(days):,} stations and {days.sum():,} station-days. "
                f"The median station covers {np.median(days) / length:.0%} of the period."
            )
        lines.append(f"Some station has a value on {self.days_with_data / length:.0%} of the period's days.")
        if len(self.breaks):
            lines.append(
                f"Breaks taken out: {len(self.breaks):,}, at {self.breaks['station_id'].nunique():,} of the stations."
            )
        lines.append(f"Covariates: {', '.join(self.covariates) or 'none'}.")
        return "\n".join([*lines, *describe_skipped(self.skipped)])

    @in_float64
    def save(self, path: files.PathLike) -> Path | None:
        """Write the fit as NetCDF, for `spatialgh.load`. The file holds no daily value, so it can be handed on.

        Daily values go in a companion file beside it, such as `fit.days.nc` for `fit.nc`. The logger "spatialgh"
        says so.

        Returns
        -------
        pathlib.Path or None
            The companion, if the fit has daily values.
        """
        files.check_writable(path, self.inputs)
        dataset = serialiser.to_verified_dataset(self)
        if self.has_days:
            companion = files.save_fit(dataset, "stations", path, stored_days.to_dataset(self.records, self.parts))
            logger.warning(SAVED_APART, companion, path)
            return companion
        if isinstance(self.records, stored_days.AbsentRecords):  # its companion may yet turn up
            absent = self.records.companion
            dataset = dataset.assign_attrs({TOKEN: absent.token, NAME: absent.name})
            logger.warning("%s is saved without its daily values, since %s could not be read.", path, absent.name)
        return files.save_fit(dataset, "stations", path)

    def loaded_from(self, path: files.PathLike, attributes: dict[str, Any]) -> StationFit:
        """This fit as the one in the file at `path`, with the daily values of the companion that its header names."""
        companion = Companion.of(path, attributes)
        records = stored_days.read(companion, self.parts, self.years, self.breaks) if companion else self.records
        return replace(self, records=records, path=files.resolved(path))


def describe_skipped(skipped: dict[str, str]) -> list[str]:
    reasons = dict.fromkeys(skipped.values())
    return [f"Not fitted, {why}: {listed((s for s in skipped if skipped[s] == why), 20)}." for why in reasons]


def _thresholds(name: str, values: Thresholds) -> list[float]:
    numbers = pd.to_numeric(np.ravel([] if values is None else values), errors="coerce")
    if not np.isfinite(numbers).all():
        raise InputError(f"{name} takes numbers, in the variable's units, not {values!r}.")
    return list(dict.fromkeys(numbers.astype(float).tolist()))
