"""A fitted station network."""

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
import xarray as xr

from spatialgh import files
from spatialgh.climate import stored_days
from spatialgh.climate.exclusions import describe_skipped
from spatialgh.climate.products.change import change_surfaces, contrasts
from spatialgh.climate.products.checks import findings
from spatialgh.climate.products.climatology import MOST_DRAWS, Climatology, Request, Thresholds, checked_thresholds
from spatialgh.climate.products.validation import as_scores, dataset_scores, station_scores
from spatialgh.climate.records import NO_TABLE, Records
from spatialgh.climate.seasons import PERIODS
from spatialgh.climate.spatial.network import column_name
from spatialgh.climate.spatial.surfaces import Surfaces, all_stations
from spatialgh.climate.weather.ensemble import Ensemble, days_between
from spatialgh.climate.weather.generator import WeatherGenerator
from spatialgh.cluster import on_own_threads
from spatialgh.compiled import in_float64
from spatialgh.errors import InputError, check_choice, check_count, check_probabilities
from spatialgh.files.companions import Companion
from spatialgh.geo.places import Places, read_places
from spatialgh.results.checks import Check, Finding
from spatialgh.results.scores import Scores
from spatialgh.stations.datasets import Stations, as_stations
from spatialgh.stations.read import Years, day_range
from spatialgh.stations.variables import Variable
from spatialgh.storage import serialiser
from spatialgh.storage.kinds import stored
from spatialgh.storage.verification import verify

type Date = str | int | datetime.date | np.datetime64
type Target = Literal["station", "area"]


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
    """The climate of a station network, as `fit_stations` returns it. Printing it says what it was fitted to.

    Attributes
    ----------
    parts
        By name, the posterior surfaces of each variable. Their contents may change between releases.
    years
        The first and last year of the period whose climate is estimated.
    skipped
        By its id, the reason why each station was not fitted.
    days_with_data
        The number of the period's days on which some station has a value.
    method
        The `method` of `fit_stations`.
    note
        The stations' comment, such as that they are simulated. Every result repeats it.
    breaks
        The breaks that were taken out, as `break_table` gives them.
    records
        By name, the daily values of each variable, if they were kept.
    reading
        An account of what was read, and of what was masked.
    path
        The file that the fit was loaded from, if any.
    inputs
        The files and folders that it was fitted to in this process. Its outputs never replace them.

    Examples
    --------
    >>> station_fit.years, len(station_fit.stations), station_fit.covariates
    ((2001, 2012), 25, ('elevation',))
    """

    parts: dict[str, Surfaces]
    years: tuple[int, int]
    skipped: dict[str, str]
    days_with_data: int
    method: str = "two-step"
    note: str = ""
    breaks: pd.DataFrame = field(default_factory=NO_TABLE.copy)
    records: Mapping[str, Records] = field(default_factory=dict)
    reading: str = ""
    path: Path | None = None
    inputs: tuple[Path, ...] = ()

    @property
    def stations(self) -> pd.DataFrame:
        """The fitted stations, with the share of the period's days that each has. It serves as `at`."""
        table = all_stations(self.parts)
        coverage = table[column_name("days", self.covariates)] / self._period_days
        return table.assign(**{column_name("coverage", self.covariates): coverage})

    @property
    def variables(self) -> list[Variable]:
        """The variables that were fitted."""
        return [part.variable for part in self.parts.values()]

    @property
    def covariates(self) -> tuple[str, ...]:
        """The names of the covariates, which every place of a product needs."""
        return next(iter(self.parts.values())).network.covariates

    @property
    def has_days(self) -> bool:
        """Whether the daily values are at hand: the fit kept them, and if it was loaded, its companion can be read."""
        return bool(self.records) and not isinstance(self.records, stored_days.AbsentRecords)

    @on_own_threads
    @in_float64
    def climatology(
        self,
        at: Places | None = None,
        quantiles: float | Sequence[float] | np.ndarray = (0.05, 0.5, 0.95),
        *,
        below: Thresholds = None,
        above: Thresholds = None,
        by: Literal["day", "month", "season", "year"] = "month",
        parameters: bool = False,
        draws: int = 0,
        change: Sequence[Years] | None = None,
        trend: bool = False,
        target: Target = "station",
        max_distance_km: float | None = None,
        seed: int = 0,
        out: files.PathLike | None = None,
    ) -> xr.Dataset:
        """Compute the posterior of each month's mean and quantiles, a month being the mixture of its days.

        Parameters
        ----------
        at
            A grid or sites, with lon, lat and the fit's covariates: a Dataset, a DataFrame, or a NetCDF, GeoTIFF or
            CSV file. A site with a fitted station's `station_id` is that station. Default: the stations.
        quantiles
            The probabilities of the quantiles, each strictly between 0 and 1.
        below, above
            Thresholds in the variable's units, for the share of days strictly beyond them.
        by
            The parts that the year is divided into.
        parameters
            Adds the distribution's parameters.
        draws
            Adds this many spatially coherent draws of the quantiles, up to 2,000.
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
        seed
            The seed of the draws.
        out
            A NetCDF file or a Zarr store to write in pieces, in bounded memory. The result then reads from it.

        Returns
        -------
        xarray.Dataset
            `quantile_mean`, `quantile_sd`, `mean_mean`, `mean_sd` and the like, on (probability, month, site) or
            (probability, month, lat, lon). A fit of both mean and range adds a first axis, `variable`. `extrapolated`
            marks places with a covariate beyond the stations' values.

        Examples
        --------
        >>> station_fit.climatology({"lon": [-104.0], "lat": [39.5], "elevation": [1400]})["quantile_mean"].dims
        ('variable', 'probability', 'month', 'site')
        """
        check_choice("by", by, PERIODS)
        check_choice("target", target, get_args(Target.__value__))
        check_count("draws", draws, 0, MOST_DRAWS)
        levels = list(dict.fromkeys(check_probabilities("quantiles", quantiles)))
        thresholds, places, changes = checked_thresholds(below=below, above=above), self._places(at, out), []
        for contrast in contrasts(self.years, change, trend):
            surfaces = {name: change_surfaces(part, self._records[name], contrast) for name, part in self.parts.items()}
            changes.append((contrast, surfaces))
        request = Request(self.years, PERIODS[by], levels, thresholds, parameters, draws, target, seed, changes)
        return Climatology(self.parts, places, max_distance_km, request, self.note).result(out)

    @on_own_threads
    @in_float64
    def simulate(
        self,
        at: Places | None = None,
        *,
        start: Date,
        end: Date,
        members: int = 1,
        conditional: bool = False,
        seed: int = 0,
        out: files.PathLike | None = None,
    ) -> xr.Dataset:
        """Simulate daily weather, on (member, time, site) or (member, time, lat, lon).

        A fit of both mean and range gives `tmax`, `tmin`, `tmean` and `range`. Any other gives its one variable.

        Parameters
        ----------
        at, out
            As for `climatology`.
        start, end
            The first and the last day. A year or a month, such as "2005-03", stands for all of it.
        members
            The size of the ensemble. Each member has its own draw of the climate.
        conditional
            Whether the members agree with the observations. They then fill gaps at the stations, and map real days.
        seed
            The seed of the ensemble.

        Examples
        --------
        >>> station_fit.simulate(start="2005-03", end="2005-03", members=2)["tmax"].shape
        (2, 31, 25)
        """
        days, places = days_between(start, end), self._places(at, out)
        ensemble = Ensemble(self._generator, places, days, members, conditional, seed)
        ensemble.skeleton.attrs["comment"] = self.note
        return ensemble.result(out)

    @on_own_threads
    @in_float64
    def score(self, stations: Stations, years: Years = None, level: float = 0.9, seed: int = 0) -> Scores:
        """Score every daily value of fitted or new stations against its posterior predictive distribution.

        Parameters
        ----------
        stations
            A Dataset from `read_stations`, or what that function takes.
        years
            The years to score, such as "2011-2020". Default: all.
        level
            The probability of the central intervals.
        seed
            The seed with which each PIT is randomised within its rounding interval.

        Examples
        --------
        >>> station_fit.score(stations.isel(station=[0]), years=2012).summary().index.tolist()
        ['mean', 'range']
        """
        check_probabilities("level", level)
        stations, rng = as_stations(stations, years, variable=self.variables[0]), np.random.default_rng(seed)
        return as_scores({name: dataset_scores(part, stations, level, rng) for name, part in self.parts.items()}, level)

    @on_own_threads
    @in_float64
    def cross_validate(self, folds: int = 5, *, most: int = 60, level: float = 0.9) -> Scores:
        """Score the days of fitted stations as if they were new ones. It needs the daily values.

        Parameters
        ----------
        folds
            The number of groups of stations. The smoothing is done again without each.
        most
            The largest number of stations to score. They are picked at random, and always alike.
        level
            The probability of the central intervals.

        Examples
        --------
        >>> station_fit.cross_validate(folds=2, most=2).rows["station_id"].nunique()
        2
        """
        check_probabilities("level", level)
        if folds < 2 or most < 1 or min(len(part.network.stations) for part in self.parts.values()) < 3:
            raise InputError("Leaving stations out needs at least 2 folds and 3 stations.")
        frames = {}
        for name, part in self.parts.items():
            rows = np.random.default_rng(0).permutation(len(part.network.stations))[:most]
            frames[name] = station_scores(part, self._records[name], rows, folds, level)
        return as_scores(frames, level)

    @on_own_threads
    @in_float64
    def check(self) -> Check:
        """Name stations that were left out or fit badly, and thin cover, with remedies. It is true if there are none.

        Examples
        --------
        >>> bool(station_fit.check())
        True
        """
        found = [Finding("stations", line, "Mend them if you need them.") for line in describe_skipped(self.skipped)]
        if (share := self.days_with_data / self._period_days) < 0.8:
            problem = f"The data cover only {share:.0%} of the period."
            found.append(Finding("years", problem, "Fit the years that they cover."))
        for name, part in self.parts.items():
            found += findings(name, part, self.records[name] if self.has_days else None, self.years[0])
        return Check(tuple(found), {})

    @on_own_threads
    @in_float64
    def save(self, path: files.PathLike) -> Path | None:
        """Write the fit as NetCDF, for `spatialgh.load`. The file holds no daily value, so it can be handed on.

        Parameters
        ----------
        path
            The file to write. Daily values go in a companion beside it, as the logger "spatialgh" then says.

        Returns
        -------
        pathlib.Path or None
            The companion, if the fit has daily values.

        Examples
        --------
        >>> station_fit.save("fit.nc").name
        'fit.days.nc'
        """
        files.check_writable(path, self.inputs)
        return stored_days.save(serialiser.to_verified_dataset(self), path, self.records, self.parts)

    def __repr__(self) -> str:
        lines = [self.note] if self.note else []
        for part in self.parts.values():
            days = part.network.days
            lines.append(
                f"{part.variable.description.capitalize()}, {self.years[0]}-{self.years[1]}: "
                f"{part.marginal.family.name} marginals{' and neural surfaces' * bool(part.trend)} "
                f"by the {self.method} method, on {len(days):,} stations and {days.sum():,} station-days. "
                f"The median station covers {np.median(days) / self._period_days:.0%} of the period."
            )
        lines.append(f"Some station has a value on {self.days_with_data / self._period_days:.0%} of the period's days.")
        if count := len(self.breaks):
            lines.append(f"Breaks taken out: {count:,}, at {self.breaks['station_id'].nunique():,} of the stations.")
        lines.append(f"Covariates: {', '.join(self.covariates) or 'none'}.")
        return "\n".join([*lines, *describe_skipped(self.skipped)])

    def _places(self, at: Places | None, out: files.PathLike | None) -> xr.Dataset:
        """Read the places of a product, after refusing an output that would replace them or the fit's files."""
        if out is not None:
            files.check_writable(out, self.path, self.inputs, at)
        return read_places(self.stations if at is None else at, self.covariates)

    @property
    def _period_days(self) -> int:
        return np.diff(day_range(self.years)).item()

    @property
    def _records(self) -> dict[str, Records]:
        if not self.records:
            raise InputError("This needs the daily values, and this fit did not keep them. Fit again.")
        return dict(self.records)

    @cached_property
    def _generator(self) -> WeatherGenerator:
        return WeatherGenerator.fit(self.parts, self._records)


def with_its_files(fit: StationFit, path: files.PathLike, attributes: dict[str, Any]) -> StationFit:
    """Give a loaded fit its `path`, and the daily values of the companion that its file's `attributes` name."""
    companion = Companion.of(path, attributes)
    records = stored_days.read(companion, fit.parts, fit.years, fit.breaks) if companion else fit.records
    return replace(fit, records=records, path=files.resolved(path))
