"""A fitted station network."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from spatialgh import files
from spatialgh.climate import storage
from spatialgh.climate.climatology import Climatology, Request
from spatialgh.climate.daily import DESCRIPTIONS, Daily
from spatialgh.climate.places import read_places, station_table
from spatialgh.climate.scoring import score_station
from spatialgh.climate.seasons import PERIODS
from spatialgh.climate.surfaces import Surfaces
from spatialgh.compiled import in_float64
from spatialgh.errors import InputError, check_choice, check_probabilities, listed
from spatialgh.progress import each
from spatialgh.results.scores import Scores
from spatialgh.stations.read import Years, as_stations, day_range

Thresholds = float | Sequence[float] | None


@dataclass(frozen=True, eq=False)
class StationFit:
    """What `fit_stations` returns.

    Attributes
    ----------
    years
        The first and last year of the period whose climate is estimated.
    skipped
        The reason for each station that was not fitted.
    """

    parts: dict[str, Surfaces]
    years: tuple[int, int]
    skipped: dict[str, str]
    days_with_data: int
    method: str = "two-step"
    note: str = ""

    @property
    def stations(self) -> pd.DataFrame:
        """The fitted stations, with the share of the period's days that each has. It serves as `at`."""
        tables = [part.network.stations for part in self.parts.values()]
        table = pd.concat(tables).drop_duplicates("station_id").reset_index(drop=True)
        return table.assign(coverage=table["days"] / np.diff(day_range(self.years)).item())

    @property
    def _first(self) -> Surfaces:
        return next(iter(self.parts.values()))

    @property
    def covariates(self) -> tuple[str, ...]:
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
            Thresholds in degC, for the share of days strictly beyond them.
        by
            "day", "month", "season" or "year".
        parameters
            Adds the distribution's parameters.
        draws
            Adds this many spatially coherent draws of the quantiles.
        target
            "station" is what a new station there would record, with its rounding. "area" leaves the
            station-level term and the rounding out.
        max_distance_km
            Places farther from every station come out missing. The default follows the stations' spacing.
        out
            A NetCDF file to write in pieces, in bounded memory. The result then reads from it.

        Returns
        -------
        `quantile_mean`, `quantile_sd`, `mean_mean`, `mean_sd` and the like, on (probability, month, site) or
        (probability, month, lat, lon). A fit of both mean and range adds a first axis, `variable`.
        `extrapolated` marks places with a covariate beyond the stations' values.
        """
        check_choice("by", by, PERIODS)
        check_choice("target", target, ["station", "area"])
        if max_distance_km is not None and not max_distance_km > 0:
            raise InputError(f"The largest distance must be positive, not {max_distance_km}.")
        levels = list(dict.fromkeys(check_probabilities("quantiles", quantiles)))
        limits = _thresholds("below", below), _thresholds("above", above)
        request = Request(PERIODS[by], levels, *limits, parameters, draws, target, max_distance_km, seed)
        places = read_places(self.stations if at is None else at, self.covariates)
        attributes = {
            "years": "{}-{}".format(*self.years),
            "marginal": self._first.marginal.family,
            "comment": self.note,
        }
        work = Climatology(self.parts, places, request, attributes)
        if out is None:
            return work.in_memory()
        work.write(out)
        return files.open_netcdf(out)

    @in_float64
    def score(self, stations: Any, years: Years = None, level: float = 0.9, seed: int = 0) -> Scores:
        """Score every daily value of fitted or new stations: a Dataset from `read_stations`, or paths."""
        check_probabilities("level", level)
        stations, rng, frames = as_stations(stations, years), np.random.default_rng(seed), []
        table = station_table(stations, self.covariates)
        for variable, part in self.parts.items():
            daily = Daily.of(stations, part.quantity)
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

    def __repr__(self) -> str:
        length, lines = np.diff(day_range(self.years)).item(), [self.note] if self.note else []
        for part in self.parts.values():
            days = part.network.stations["days"]
            lines.append(
                f"{DESCRIPTIONS[part.quantity].capitalize()}, {self.years[0]}-{self.years[1]}: {part.marginal.family} "
                f"marginals{' and neural surfaces' * bool(part.trend)} by the {self.method} method, "
                f"on {len(days):,} stations and {days.sum():,} station-days. "
                f"The median station covers {days.median() / length:.0%} of the period."
            )
        lines.append(f"Some station has a value on {self.days_with_data / length:.0%} of the period's days.")
        lines.append(f"Covariates: {', '.join(self.covariates) or 'none'}.")
        return "\n".join([*lines, *describe_skipped(self.skipped)])

    def save(self, path: files.PathLike) -> None:
        """Write the fit as NetCDF, without the daily data. `spatialgh.load` reads it."""
        about = {name: getattr(self, name) for name in ("years", "skipped", "days_with_data", "method", "note")}
        parts = [storage.to_dataset(part, variable) for variable, part in self.parts.items()]
        dataset = xr.merge(parts, combine_attrs="no_conflicts")
        files.save_fit(
            dataset.assign_attrs(contents=json.dumps({"variables": list(self.parts), **about})), "stations", path
        )

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset) -> "StationFit":
        about = json.loads(dataset.attrs["contents"])
        parts = {variable: storage.from_dataset(dataset, variable) for variable in about.pop("variables")}
        return cls(parts, **(about | {"years": tuple(about["years"])}))


def describe_skipped(skipped: dict[str, str]) -> list[str]:
    reasons = dict.fromkeys(skipped.values())
    return [f"Not fitted, {why}: {listed((s for s in skipped if skipped[s] == why), 20)}." for why in reasons]


def _thresholds(name: str, values: Thresholds) -> list[float]:
    numbers = pd.to_numeric(np.ravel([] if values is None else values), errors="coerce")
    if not np.isfinite(numbers).all():
        raise InputError(f"{name} takes temperatures in degC, not {values!r}.")
    return list(dict.fromkeys(numbers.astype(float).tolist()))
