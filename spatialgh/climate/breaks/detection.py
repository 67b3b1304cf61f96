"""Finding breaks in monthly anomalies, by comparison with neighbours.

Station after station gets the posterior of its bias, against neighbours from which theirs has been taken out. A few
sweeps settle whose break is whose. The rate of breaks is learned from the whole network.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.ndimage import convolve1d

from spatialgh.climate.breaks.comparison import Comparison, StepSizes
from spatialgh.climate.neighbours import on_sphere
from spatialgh.errors import InputError, check_probabilities, listed, warn
from spatialgh.progress import each
from spatialgh.sparse.blas import one_thread
from spatialgh.stations.tabular import MISSING_CODES, MISSING_DEGREES

SWEEPS = 12
FIRST_RATE, LEAST_RATE, MOST_RATE = 1 / 200, 1 / 300, 1 / 120  # breaks a month
WINDOW = 12  # months on each side, whose probabilities count for one break
LEAST_PROBABILITY = 0.7
SHARED = 0.7  # the chance that a break in one variable is one in another
INTERVAL_SDS = 1.645
NO_BREAKS = pd.DataFrame({"station": np.zeros(0, int), "at": np.zeros(0)})


@dataclass(frozen=True, eq=False)
class Breaks:
    """Each row of `table` has a `station`'s row, a time `at` in months, and a `probability`, NaN for a known date."""

    table: pd.DataFrame
    comparisons: dict[str, Comparison]
    sizes: dict[str, StepSizes]
    unchecked: np.ndarray  # stations that lack neighbours

    @classmethod
    def of(
        cls,
        anomalies: Mapping[str, np.ndarray],
        points: np.ndarray | None,
        known: pd.DataFrame,
        least: float | None = LEAST_PROBABILITY,
        alike: Collection[str] = (),
    ) -> Breaks:
        """Find and size the breaks in each variable's (stations, months) anomalies.

        With `least` None, only the `known` breaks count. The variables that are `alike` tell much the same as the
        first, so they count only where it has no values.
        """
        count, months = next(iter(anomalies.values())).shape
        given, searched = np.zeros((count, months), bool), np.zeros(count, bool)
        given[known["station"].to_numpy(int), known["at"].round().clip(1, months - 1).to_numpy(int)] = True
        with one_thread():
            comparisons = {name: Comparison(values, points) for name, values in anomalies.items()}
            for comparison in comparisons.values():  # Between two records alone, nothing tells whose break it is.
                searched[[s for s in comparison.compared if len(comparison.references[s].neighbours) > 1]] = True
            probabilities = _swept(comparisons, given, searched & (least is not None), alike)
            peaks = [(s, *peak) for s in range(count) for peak in _peaks(probabilities[s], given[s], least or 1.0)]
            types = {"station": int, "at": float, "probability": float}
            table = pd.concat([known.assign(probability=np.nan), pd.DataFrame(peaks, columns=list(types))])
            table = table.astype(types).sort_values(["station", "at"], ignore_index=True)
            shares = shares_before(table, count, months)
            sizes = {name: comparison.sizes(shares) for name, comparison in comparisons.items()}
        return cls(table, comparisons, sizes, np.flatnonzero(~searched))

    def columns(self, name: str, label: str) -> dict[str, np.ndarray]:
        """Return one variable's steps, with their sds and 90% intervals."""
        sizes, stations = self.sizes[name], self.table["station"].unique()
        mean = np.concatenate([[], *map(sizes.steps, stations)])
        sd = np.sqrt(np.concatenate([[], *(np.diag(sizes.covariance(station)) for station in stations)]))
        ends = {f"{label}_lower": mean - INTERVAL_SDS * sd, f"{label}_upper": mean + INTERVAL_SDS * sd}
        return {label: mean, f"{label}_sd": sd, **ends}


def shares_before(table: pd.DataFrame, count: int, months: int) -> list[np.ndarray]:
    """Return, for each station, the (breaks, months) share of each month that lies before each of its breaks."""
    shares = np.clip(table["at"].to_numpy()[:, None] - np.arange(months), 0, 1)
    return np.split(shares, np.searchsorted(table["station"], np.arange(1, count)))


def _swept(named: dict[str, Comparison], given: np.ndarray, searched: np.ndarray, alike: Collection[str]) -> np.ndarray:
    """Return the (stations, months) probability of a break that is not `given`. Variables share their evidence."""
    comparisons, rate, ratios = list(named.values()), FIRST_RATE, np.ones((len(named), *given.shape))
    first = np.isfinite(comparisons[0].variances)
    repeats = [first & (name in alike) for name in named]
    seen = np.any([np.isfinite(comparison.variances) for comparison in comparisons], axis=0)
    open_ = searched[:, None] & seen & (seen.cumsum(1) > 1) & ~given
    share = SHARED if len(comparisons) > 1 else 1.0
    for sweep in each(range(SWEEPS), "Comparing with neighbours"):
        for index, comparison in enumerate(comparisons):
            odds = rate * np.prod(1 - share + share * np.delete(ratios, index, 0), axis=0)
            # Sharp evidence from another variable must not make a jump certain in this one.
            hazards = np.where(given, 0.9, open_ * share * odds / (1 + odds))
            for station in comparison.compared.tolist():
                ratios[index, station] = comparison.update(station, hazards[station], learn=0 < sweep < SWEEPS - 2)
            ratios[index][repeats[index]] = 1
        odds = open_ * rate * np.prod(1 - share + share * np.minimum(ratios, 1e30), axis=0)
        probabilities = odds / (1 + odds)
        if sweep > 1 and open_.any():  # the update is taken twice over, since it is slow where there are no breaks
            rate = float(np.clip((probabilities.sum() / open_.sum()) ** 2 / rate, LEAST_RATE, MOST_RATE))
    return probabilities


def _peaks(probabilities: np.ndarray, given: np.ndarray, least: float) -> list[tuple[int, float]]:
    """Return the breaks' months and probabilities. Each takes up to 1 from around its peak, the nearest first."""
    left, found, months = probabilities.copy(), list[tuple[int, float]](), np.arange(len(probabilities))
    while (smooth := convolve1d(left, [1, 2, 3, 4, 3, 2, 1], mode="constant")).max() > 0.15:
        peak = int(np.argmax(smooth + 4 * left))
        near = np.argsort(np.abs(months - peak), kind="stable")[: 2 * WINDOW + 1]
        near = near[np.abs(near - peak) <= WINDOW]
        taken = np.diff(np.minimum(np.cumsum(left[near]), 1), prepend=0)
        left[near] -= taken
        order = np.argsort(near)
        month = int(near[order][np.searchsorted(np.cumsum(taken[order]), taken.sum() / 2)])
        if taken.sum() >= least and not given[max(month - 1, 0) : month + 2].any() and month not in dict(found):
            found.append((month, float(taken.sum())))
    return found


def detect_breaks(
    anomalies: pd.DataFrame | xr.DataArray | np.ndarray,
    places: pd.DataFrame | dict[str, Any] | None = None,
    *,
    probability: float = LEAST_PROBABILITY,
) -> pd.DataFrame:
    """Find the breaks in a network's monthly anomalies. A change that all its stations share is not one.

    Parameters
    ----------
    anomalies
        A DataFrame or an array with a row for each month, in order, and a column for each station; or a DataArray on
        `time` and the stations. Missing values are NaN, or a code such as -999. An index of dates may have gaps.
    places
        `lon` and `lat`, with a row for each station. Without them, neighbours are picked by correlation.
    probability
        The least evidence for a break to be reported.

    Returns
    -------
    pandas.DataFrame
        `station_id`; `date`, the first month after the break; `size`, the later level less the earlier, with `size_sd`
        and a 90% interval; and the `probability` of a break within a year of that date.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> anomalies = rng.normal(0, 1, (240, 1)) + rng.normal(0, 0.2, (240, 8))
    >>> anomalies[100:, 3] += 2
    >>> sg.detect_breaks(anomalies)[["station_id", "date"]].to_numpy().tolist()
    [[3, 100]]
    """
    least, table = check_probabilities("probability", probability)[0], _monthly_table(anomalies)
    points = None if places is None else on_sphere(pd.DataFrame(places))
    if points is not None and len(points) != table.shape[1]:
        raise InputError(f"There are {table.shape[1]} stations and {len(points)} places.")
    values = table.to_numpy(float, na_value=np.nan).T
    valid = np.isfinite(values) & ~np.isin(values, MISSING_CODES + MISSING_DEGREES)
    found = Breaks.of({"": np.where(valid, values, np.nan)}, points, NO_BREAKS, least)
    warn_unchecked(table.columns[found.unchecked])
    where = {"station_id": table.columns[found.table["station"]], "date": table.index[found.table["at"].astype(int)]}
    return pd.DataFrame({**where, **found.columns("", "size"), "probability": found.table["probability"].to_numpy()})


def warn_unchecked(names: Any) -> None:
    if len(names):
        text = f"Too short, or without two neighbours, so no break can be found: {listed(names, 20)}."
        warn(text)


def _monthly_table(anomalies: Any) -> pd.DataFrame:
    if isinstance(anomalies, xr.DataArray) and "time" in anomalies.dims and anomalies.ndim == 2:
        names = anomalies.coords.get("station_id")
        anomalies = anomalies.transpose("time", ...).to_pandas()
        anomalies = anomalies if names is None else anomalies.set_axis(names.to_numpy(), axis=1)
    if np.ndim(anomalies) != 2 or min(np.shape(anomalies)) < 3:
        raise InputError(
            "Give monthly anomalies with a row for each month and a column for each of 3 or more stations."
        )
    table = pd.DataFrame(anomalies).infer_objects()
    if text := [name for name, kind in table.dtypes.items() if kind.kind not in "fiu"]:
        raise InputError(
            f"Every column is a station's anomalies, and {listed(text)} is not numeric. Make dates the index."
        )
    if isinstance(table.index, pd.DatetimeIndex | pd.PeriodIndex):
        table.index = pd.PeriodIndex(table.index, freq="M")
        if table.index.has_duplicates:
            raise InputError("Some month has more than one row. For daily data, use sg.homogenise.")
        table = table.reindex(pd.period_range(table.index.min(), table.index.max())).to_timestamp()
    return table
