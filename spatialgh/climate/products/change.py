"""How the climate changes: a contrast between years in each station's first three moments, smoothed in space.

The records are homogenised first, and their gaps filled from their neighbours.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from spatialgh.climate.breaks.history import StationHistory
from spatialgh.climate.breaks.references import Reference
from spatialgh.climate.local.pseudo_observations import PseudoObservations
from spatialgh.climate.months import Calendar
from spatialgh.climate.products import change_errors
from spatialgh.climate.products.periods import PeriodMixtures
from spatialgh.climate.records import Records
from spatialgh.climate.spatial.rotation import Rotation
from spatialgh.climate.spatial.surfaces import Surfaces
from spatialgh.errors import InputError
from spatialgh.language.waves import harmonics
from spatialgh.stations.conventions.writing import as_difference, per_decade
from spatialgh.stations.read import Years, parse_years
from spatialgh.stations.variables import Variable

ORDERS = (2, 1, 0)  # of the harmonics in the change of the mean, of the log sd and of the skewness
OWNER = np.repeat(np.arange(3), [2 * order + 1 for order in ORDERS])
FEWEST_YEARS = 5  # in each period
LEAST_COVERAGE = 1 / 3  # of each period, for a station to count


@dataclass(frozen=True, eq=False)
class Contrast:
    """A weighted sum of the fit's years, and the (years, 2) `design` of the change that they estimate."""

    name: str
    description: str
    weights: np.ndarray
    design: np.ndarray
    units: Callable[[dict[str, str]], dict[str, str]]  # from those of the daily variable

    @classmethod
    def between(cls, years: tuple[int, int], first: tuple[int, int], second: tuple[int, int]) -> Contrast:
        for start, end in (first, second):
            if start < years[0] or end > years[1] or end - start + 1 < FEWEST_YEARS:
                raise InputError(
                    f"Each period needs {FEWEST_YEARS} or more of the fit's years, {years[0]}-{years[1]}, "
                    f"and no others. {start}-{end} does not."
                )
        if first == second:
            raise InputError("A change needs two different periods.")
        every = np.arange(years[0], years[1] + 1)
        inside = np.column_stack([(start <= every) & (every <= end) for start, end in (first, second)]).astype(float)
        description = "change from {}-{} to {}-{}".format(*first, *second)
        return cls("change", description, inside / inside.sum(0) @ [-1, 1], inside, as_difference)

    @classmethod
    def trend(cls, years: tuple[int, int]) -> Contrast:
        decades = (np.arange(years[0], years[1] + 1) - np.mean(years)) / 10
        if len(decades) < 2 * FEWEST_YEARS:
            raise InputError(f"A trend needs at least {2 * FEWEST_YEARS} years, and the fit has {len(decades)}.")
        design = np.column_stack([np.ones(len(decades)), decades])
        return cls("trend", "trend", decades / (decades @ decades), design, per_decade)


def contrasts(years: tuple[int, int], change: Sequence[Years] | None, trend: bool) -> list[Contrast]:
    """Return the contrasts that the arguments of `StationFit.climatology` ask for."""
    found = [Contrast.trend(years)] if trend else []
    if change is None:
        return found
    periods = [] if isinstance(change, str) else list(filter(None, map(parse_years, change)))
    if len(periods) != 2:
        raise InputError(f'change takes two periods, such as ("1961-1990", "1991-2020"), not {change!r}.')
    return [*found, Contrast.between(years, *periods)]


def change_surfaces(part: Surfaces, records: Records, contrast: Contrast) -> Surfaces:
    """Estimate the contrast's coefficients at each station, and smooth them in space."""
    known, name = records.breaks.query("station_id in @records.ids"), records.variable.name
    values = {records.variable: records.values}
    history = StationHistory.of(values, records.days, part.network.stations, known, detect=True)
    yearly, present = _yearly(history, records)
    sides = np.column_stack([np.maximum(sign * contrast.weights, 0) for sign in (1, -1)])
    coverage = (present @ sides / sides.sum(0)).min(1)
    counts = (coverage >= LEAST_COVERAGE) & np.isfinite(yearly[:, contrast.weights != 0]).all((1, 2))
    if not counts.any():
        raise InputError(f"The {contrast.description} needs a station with a third of all earlier and later months.")
    near = [reference.neighbours for reference in history.breaks.comparisons[name].references]
    neighbours = {station: near[station][counts[near[station]]] for station in np.flatnonzero(counts).tolist()}

    # A break that multiplies moves the level and the sd together, and so do the errors that it leaves.
    stepped = (np.diff(OWNER, prepend=-1) > 0) & (part.marginal.multiplicative >= OWNER)
    step = np.outer(stepped, stepped)
    coupled = step | np.eye(len(OWNER), dtype=bool)

    used, filled = contrast.design.any(1), np.nan_to_num(yearly)
    design, estimates = contrast.design[used], contrast.weights @ filled
    residuals = filled[:, used] - design @ np.linalg.pinv(design) @ filled[:, used]
    unshared, shared = change_errors.of_weather(residuals, contrast.weights[used], neighbours, coupled)
    by_station, regional = change_errors.of_steps(history.breaks, name, contrast.weights, neighbours)
    levels = np.where(present > 0.5, yearly[..., 0], np.nan)
    regional += change_errors.of_missed_steps(levels, contrast.weights, neighbours)

    precision, days = np.zeros((len(counts), *shared.shape)), part.pseudo_observations.days
    for station, variance in by_station.items():
        precision[station] = np.linalg.inv(unshared / coverage[station] + step * variance)
    observed = PseudoObservations(precision, np.matvec(precision, estimates), shared + step * regional, days)
    spread = np.cov(estimates[counts].T, bias=True) + unshared + shared
    return part.fit_others(observed, Rotation(estimates[counts].mean(0), np.linalg.cholesky(spread * coupled)))


def _yearly(history: StationHistory, records: Records) -> tuple[np.ndarray, np.ndarray]:
    """Return (stations, years, coefficients) anomalies with their gaps filled, and the share of each year seen."""
    variable, phases = records.variable, (np.arange(12) + 0.5) / 12
    lines = (variable.adjusted(line, history.adjustment(variable.name, k)[0]) for k, line in enumerate(records.values))
    monthly = np.swapaxes([_monthly_moments(history.calendar, variable, line) for line in lines], 0, 1)
    present, coefficients = np.isfinite(monthly[0]), []
    for values, order in zip(monthly, ORDERS, strict=True):
        filled = _filled(values, present, history.breaks.comparisons[variable.name].references)
        coefficients.append(filled.reshape(len(present), -1, 12) @ np.linalg.pinv(harmonics(phases, order)).T)
    return np.concatenate(coefficients, axis=2), present.reshape(len(present), -1, 12).mean(2)


def _monthly_moments(calendar: Calendar, variable: Variable, line: np.ndarray) -> list[np.ndarray]:
    """Return one record's monthly anomalies in its level, in the log of its sd and in its skewness."""
    departures = calendar.departures(line)
    z = departures / np.sqrt(np.maximum(calendar.cycle(departures**2), 0.01 * variable.scale**2))
    level = departures / (np.maximum(calendar.cycle(line), 0.1 * variable.scale) if variable.multiplicative else 1)
    log_sd = (z**2 - 1) / 2
    skewness = z**3 - 3 * z - calendar.cycle(z**3) * (1.5 * z**2 - 0.5)
    return [calendar.means(values) for values in (level, log_sd, skewness)]


def _filled(values: np.ndarray, present: np.ndarray, references: list[Reference]) -> np.ndarray:
    """Fill the gaps in (stations, months) values from each station's neighbours, or else from the whole network."""
    for _ in range(3):  # Records of different years have different levels, which their neighbours reconcile.
        for row, reference in enumerate(references):
            if np.isfinite(gaps := values[row] - reference(values)).any():
                values[row] -= np.nanmean(gaps)
    everywhere = np.nansum(values, 0) / np.maximum(present.sum(0), 1)
    guesses = np.array([reference(values) for reference in references])
    return np.where(present, values, np.where(np.isnan(guesses), everywhere, guesses))


def slopes(climate: PeriodMixtures, mean: np.ndarray, quantiles: np.ndarray, levels: list[float]) -> list[np.ndarray]:
    """Return the (periods, places, coefficients) slopes of the mean, and then of each quantile at these `levels`.

    They come from Cornish and Fisher's expansion.
    """
    periods, (low, high) = climate.periods, climate.quantiles([0.1587, 0.8413])
    waves = np.concatenate([np.einsum("pn,pnd->pd", periods.weights, harmonics(periods.phases, k)) for k in ORDERS], 1)
    by_level = mean if climate.marginal.multiplicative else np.ones_like(mean)
    by_log_sd = [0 * mean, *(quantiles - mean)]
    by_skewness = [0 * mean, *((ndtri(p) ** 2 - 1) / 6 * (high - low) / 2 for p in levels)]
    by_moment = (np.stack([by_level, *pair], -1) for pair in zip(by_log_sd, by_skewness, strict=True))
    return [slope[..., OWNER] * waves[:, None] for slope in by_moment]
