"""Wrong elevations. A station's mean temperature is kriged from its neighbours', with a prior on the lapse rate."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from spatialgh.climate.months import finite_mean
from spatialgh.climate.neighbours import on_sphere

NEIGHBOURS, FEWEST_NEIGHBOURS = 16, 3
FEWEST_DAYS = 15  # of a calendar month, over all years
FOOT = 0.3048

# What is known of mean temperatures before any data are seen, in degC and km.
LAPSE, LAPSE_SD = 6.0, 1.2
BEND_SD = 0.8  # of the lapse rate beyond the neighbours' elevations, where it may differ from theirs
LOCAL_SD, REGIONAL_SD, REGIONAL_KM, GRADIENT_SD = 0.7, 1.5, 300.0, 0.006
MONTH_SD = 2.0  # of one month's weather
COVARIATE_SD = 3.0  # of the effect of one sd of another covariate
LEAST_SCALE = 0.5  # of all those sds, in a network that is smoother than they say

# Towns and slopes are seldom 3 degC warmer than their surroundings all year, and frost hollows 4 degC colder.
TOO_WARM, TOO_COLD, FEWEST_SDS = 4.0, 5.0, 4.0
TOO_WARM_FOR_FEET, FEWEST_SDS_FOR_FEET = 2.5, 3.0  # less will do if reading the elevation as feet explains it
LOWLAND = 0.2  # km: among neighbours that are all higher, an elevation of 0 may stand for an unknown one
LEAST_CYCLE = 4.0  # degC: the sd of the monthly means, where the seasons are plain
EVERY_SEASON = 0.45  # the share of the misfit that each extreme must show in each season


def unsuited(
    temperatures: dict[str, np.ndarray],
    time: np.ndarray,
    rows: np.ndarray,
    places: pd.DataFrame,
    covariates: tuple[str, ...],
) -> np.ndarray:
    """Return why each of the stations `rows` does not suit its elevation in `places`, or "" if it does."""
    normals, months = _normals(temperatures, time, rows)
    heights = places["elevation"].to_numpy(float) / 1000
    others = places[[name for name in covariates if name != "elevation"]].to_numpy(float)
    others = (others - others.mean(0)) / np.where(others.std(0) > 0, others.std(0), 1)
    network = _Normals(normals + LAPSE * heights[:, None, None], months, on_sphere(places), heights, others)
    # Several wrong stations would hide each other, so the first round does without all that look odd.
    reasons = network.judge(trusted=network.plain())
    return network.judge(trusted=reasons == "") if (reasons != "").any() else reasons


def _normals(temperatures: dict[str, np.ndarray], time: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (stations, variables, 12) means by calendar month, and the number of months of data at each station."""
    month = time.astype("datetime64[M]").astype(int) % 12
    sums, counts = np.zeros((2, len(rows), len(temperatures), 12))
    for index, row in enumerate(rows):
        for variable, values in enumerate(temperatures.values()):
            present = np.isfinite(values[row])
            sums[index, variable] = np.bincount(month[present], values[row, present], 12)
            counts[index, variable] = np.bincount(month[present], minlength=12)
    return sums / np.where(counts < FEWEST_DAYS, np.nan, counts), np.maximum(counts.sum(2).max(1) / 30, 1)


class _Normals:
    """Stations with their (stations, variables, 12) `normals` reduced to sea level, and their heights in km."""

    def __init__(
        self, normals: np.ndarray, months: np.ndarray, points: np.ndarray, heights: np.ndarray, others: np.ndarray
    ) -> None:
        self.normals, self.months, self.points, self.heights, self.others = normals, months, points, heights, others
        self.nearest = KDTree(points).query(points, min(2 * NEIGHBOURS, len(points)))[1]

    def _neighbours(self, row: int, trusted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of neighbours, and by how much the station is warmer than each, by variable and month."""
        near = self.nearest[row]
        near = near[trusted[near] & (near != row)]
        differences = self.normals[row] - self.normals[near]
        # A neighbour with half of the station's months or variables would compare another climate.
        shared = np.isfinite(differences).sum((1, 2))
        comparable = np.flatnonzero(shared > 0.6 * shared.max(initial=0))[:NEIGHBOURS]
        return near[comparable], differences[comparable]

    def plain(self) -> np.ndarray:
        """Mark the stations that are near their neighbours' median at the usual lapse rate."""
        everyone, offsets = np.ones(len(self.points), bool), np.zeros(len(self.points))
        for row in range(len(self.points)):
            if len(differences := self._neighbours(row, everyone)[1]):
                offsets[row] = np.abs(np.median(finite_mean(differences, (1, 2))))
        return offsets < max(TOO_WARM_FOR_FEET, 4 * np.median(offsets))

    def judge(self, trusted: np.ndarray) -> np.ndarray:
        """Return each station's reason, from comparing it with trusted neighbours."""
        compared = {}
        for row in range(len(self.points)):
            near, differences = self._neighbours(row, trusted)
            if len(near) >= FEWEST_NEIGHBOURS:
                weights, sd = self._kriging(row, near)
                filled = np.where(np.isnan(differences), finite_mean(differences, 0), differences)
                compared[row] = near, np.tensordot(weights, filled, 1), sd
        reasons = np.full(len(self.points), "", object)
        if compared:
            scores = [np.nanmean(misfits) / sd for _, misfits, sd in compared.values()]
            scale = max(1.48 * np.median(np.abs(scores)), LEAST_SCALE)
            for row, (near, misfits, sd) in compared.items():
                height, known = self.heights[row], self.heights[near]
                beyond = height - np.clip(height, known.min(), known.max())
                reasons[row] = (
                    _slip(self.normals[row] - LAPSE * height, misfits)
                    or _reason(misfits, np.hypot(scale * sd, BEND_SD * beyond), height)
                    or _false_zero(misfits, height, known)
                )
        return reasons

    def _kriging(self, row: int, near: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the neighbours' weights, which sum to 1, and the sd of the error."""
        rows = np.append(row, near)
        offsets = self.points[rows] - self.points[row]
        rises = self.heights[rows, None] - self.heights[row]
        drift = np.hstack([GRADIENT_SD * offsets, LAPSE_SD * rises, COVARIATE_SD * self.others[rows]])
        distances = np.linalg.norm(offsets[:, None] - offsets, axis=2)
        covariance = drift @ drift.T + REGIONAL_SD**2 * np.exp(-distances / REGIONAL_KM)
        covariance += np.diag(LOCAL_SD**2 + MONTH_SD**2 / self.months[rows])
        # The station's differences from its neighbours are free of the unknown level.
        contrasts = np.column_stack([np.ones(len(near)), -np.eye(len(near))])
        weights = np.linalg.solve(contrasts @ covariance @ contrasts.T, np.ones(len(near)))
        return weights / weights.sum(), float(weights.sum() ** -0.5)


def _slip(normals: np.ndarray, misfits: np.ndarray) -> str:
    """The verdict on a station whose seasons are those of its neighbours only after a slip is undone."""
    expected = normals - misfits
    normals = np.where(np.isnan(expected), np.nan, normals)
    departures, cycle = (means - finite_mean(means, 1)[:, None] for means in (normals, expected))
    if (variance := np.nanmean(cycle**2)) < LEAST_CYCLE**2:
        return ""
    if np.nanmean(np.abs(10 * normals - expected)) < 0.35 * np.nanmean(np.abs(misfits)):
        return "since their temperatures are a tenth of their neighbours', so that their units look wrong"
    if np.nanmean(departures * cycle) < -0.5 * variance:
        return "since their seasons are the opposite of their neighbours', so that their dates or place look wrong"
    return ""


def _false_zero(misfits: np.ndarray, height: float, neighbours: np.ndarray) -> str:
    """The verdict on a station at 0 m that is about as cold as it would be at its neighbours' heights."""
    too_cold, explained = -float(np.nanmean(misfits)), LAPSE * np.median(neighbours)
    if height == 0 and neighbours.min() > LOWLAND and too_cold > max(TOO_WARM_FOR_FEET, explained / 2):
        return "since they are far too cold for their stated elevation of 0 m, which looks like a missing one"
    return ""


def _reason(misfits: np.ndarray, sd: float, height: float) -> str:
    """Return the verdict on a station that is `misfits` too warm, by variable and calendar month."""
    misfit = float(np.nanmean(misfits))
    # Elevation shifts every temperature. A cold valley shows in the minimum or in winter, and a coast in summer.
    seasons = finite_mean(np.roll(misfits, 1, axis=1).reshape(len(misfits), 4, 3), 2)
    if (seasons * np.sign(misfit) < EVERY_SEASON * abs(misfit)).any():
        return ""
    # With one variable, or part of the year, those are harder to tell from a mistake.
    known = np.isfinite(seasons)
    size = abs(misfit) / (1.0 if known.any(0).all() and known.any(1).sum() > 1 else 1.25)
    as_feet = misfit - LAPSE * height * (1 - FOOT)
    if misfit > 0 and abs(as_feet) < 0.35 * misfit and size > max(TOO_WARM_FOR_FEET, FEWEST_SDS_FOR_FEET * sd):
        return "since they are far too warm for their stated elevation, which looks like feet"
    if size > max(TOO_WARM if misfit > 0 else TOO_COLD, FEWEST_SDS * sd):
        return f"since they are far too {'warm' if misfit > 0 else 'cold'} for their stated elevation and place"
    return ""
