"""How the climate changes: a contrast between years in each station's first three moments, smoothed in space.

The records are homogenised first, and their gaps filled from their neighbours.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.special import ndtri

from spatialgh.climate.breaks.homogenise import History
from spatialgh.climate.local.summaries import Summaries
from spatialgh.climate.products import change_errors
from spatialgh.climate.records import Records
from spatialgh.climate.seasons import Periods
from spatialgh.climate.spatial.components import Rotation
from spatialgh.climate.spatial.surfaces import Surfaces
from spatialgh.errors import InputError
from spatialgh.language.waves import harmonics

ORDERS = (2, 1, 0)  # of the harmonics in the change of the mean, of the log sd and of the skewness
OWNER = np.repeat(np.arange(3), [2 * order + 1 for order in ORDERS])
FEWEST_YEARS = 5  # in each period
LEAST_COVERAGE = 1 / 3  # of each period, for a station to count


@dataclass(frozen=True, eq=False)
class Contrast:
    """`weights` on the years of the fit, and the (years, 2) `design` of the change that they estimate."""

    name: str
    description: str
    weights: np.ndarray
    design: np.ndarray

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
        return cls("change", description, inside / inside.sum(0) @ [-1, 1], inside)

    @classmethod
    def trend(cls, years: tuple[int, int]) -> Contrast:
        decades = (np.arange(years[0], years[1] + 1) - np.mean(years)) / 10
        if len(decades) < 2 * FEWEST_YEARS:
            raise InputError(f"A trend needs at least {2 * FEWEST_YEARS} years, and the fit has {len(decades)}.")
        design = np.column_stack([np.ones(len(decades)), decades])
        return cls("trend", "trend", decades / (decades @ decades), design)


def changes(parts: Mapping[str, Surfaces], records: Mapping[str, Records], contrast: Contrast) -> dict[str, Surfaces]:
    """For each variable, the surfaces of the contrast's coefficients."""
    return {variable: _surfaces(part, records[variable], contrast) for variable, part in parts.items()}


def _surfaces(part: Surfaces, records: Records, contrast: Contrast) -> Surfaces:
    known = records.breaks.query("station_id in @records.ids")
    history = History.of({records.variable: records.values}, records.days, part.network.stations, known, detect=True)
    yearly, present = _yearly(history, records)
    sides = np.column_stack([np.maximum(sign * contrast.weights, 0) for sign in (1, -1)])
    coverage = (present @ sides / sides.sum(0)).min(1)
    counts = (coverage >= LEAST_COVERAGE) & np.isfinite(yearly[:, contrast.weights != 0]).all((1, 2))
    if not counts.any():
        raise InputError(f"The {contrast.description} needs a station with a third of all earlier and later months.")
    references = history.breaks.comparisons[records.variable.name].references
    near = {station: references[station].neighbours for station in np.flatnonzero(counts).tolist()}
    neighbours = {station: own[counts[own]] for station, own in near.items()}

    # A break stretches a range, so its level and its sd move together, and so do the errors that breaks leave.
    stepped = (np.diff(OWNER, prepend=-1) > 0) & (part.marginal.multiplicative >= OWNER)
    step = np.outer(stepped, stepped)
    tied = step | np.eye(len(OWNER), dtype=bool)

    used, filled = contrast.design.any(1), np.nan_to_num(yearly)
    design, estimates = contrast.design[used], contrast.weights @ filled
    residuals = filled[:, used] - design @ np.linalg.pinv(design) @ filled[:, used]
    own, shared = change_errors.of_weather(residuals, contrast.weights[used], neighbours, tied)
    by_station, regional = change_errors.of_steps(history.breaks, records.variable.name, contrast.weights, neighbours)
    levels = np.where(present > 0.5, yearly[..., 0], np.nan)
    regional += change_errors.of_missed_steps(levels, contrast.weights, neighbours)

    precision = np.zeros((len(counts), *own.shape))
    for station, variance in by_station.items():
        precision[station] = linalg.inv(own / coverage[station] + step * variance)
    summaries = Summaries(precision, np.matvec(precision, estimates), shared + step * regional, part.summaries.days)
    spread = np.cov(estimates[counts].T, bias=True) + own + shared
    return part.smoothing(summaries, Rotation(estimates[counts].mean(0), np.linalg.cholesky(spread * tied)))


def _yearly(history: History, records: Records) -> tuple[np.ndarray, np.ndarray]:
    """(stations, years, coefficients) anomalies with their gaps filled, and the share of each year that was seen."""
    calendar, variable, moments = history.calendar, records.variable, []
    for row, line in enumerate(records.values):
        line = variable.adjusted(line, history.adjustment(variable.name, row)[0])
        departures = calendar.departures(line)
        sds = np.sqrt(np.maximum(calendar.cycle(departures**2), 0.01 * variable.scale**2))
        z = departures / sds
        skewness = calendar.cycle(z**3)
        level = (
            departures / np.maximum(calendar.cycle(line), 0.1 * variable.scale)
            if variable.multiplicative
            else departures
        )
        moments.append(
            [calendar.means(v) for v in (level, (z**2 - 1) / 2, z**3 - 3 * z - skewness * (1.5 * z**2 - 0.5))]
        )
    monthly = np.swapaxes(moments, 0, 1)
    present, references = np.isfinite(monthly[0]), history.breaks.comparisons[variable.name].references
    for values in monthly:
        for _ in range(3):  # records of different years have different levels, which their neighbours reconcile
            for row, reference in enumerate(references):
                if np.isfinite(gaps := values[row] - reference(values)).any():
                    values[row] -= np.nanmean(gaps)
        seen = values.copy()
        everywhere = np.nan_to_num(np.nansum(seen, 0) / np.maximum(present.sum(0), 1))
        for row, reference in enumerate(references):
            guess = reference(seen)
            values[row] = np.where(present[row], seen[row], np.where(np.isnan(guess), everywhere, guess))
    by_year, phases = monthly.reshape(3, len(present), -1, 12), (np.arange(12) + 0.5) / 12
    fitted = [
        values @ np.linalg.pinv(harmonics(phases, order)).T for values, order in zip(by_year, ORDERS, strict=True)
    ]
    return np.concatenate(fitted, axis=2), present.reshape(len(present), -1, 12).mean(2)


def slopes(
    periods: Periods, level: np.ndarray | float, offsets: np.ndarray, sd: np.ndarray, probability: float | None
) -> np.ndarray:
    """(periods, places, coefficients): how a quantile, or else the mean, follows the coefficients.

    It is Cornish and Fisher's expansion. `level`, `offsets` (from the mean) and `sd` are (places, periods).
    """
    bend = 0 if probability is None else (ndtri(probability) ** 2 - 1) / 6
    waves = np.concatenate([np.einsum("pn,pnd->pd", periods.weights, harmonics(periods.phases, k)) for k in ORDERS], 1)
    return np.stack(np.broadcast_arrays(level, offsets, bend * sd), axis=-1).swapaxes(0, 1)[..., OWNER] * waves[:, None]
