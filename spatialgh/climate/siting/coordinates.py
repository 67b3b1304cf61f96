"""Wrong coordinates. A station's daily weather shows where it is, whatever its local climate."""

import numpy as np
import pandas as pd

from spatialgh.climate.months import finite_mean
from spatialgh.climate.neighbours import SPHERE, nearest_others, on_sphere

BLOCK = 3  # days that are averaged, so that an observation day that is shifted by one hardly matters
MOST_BLOCKS = 1500
FEWEST_SHARED = 60  # blocks
MATCHES = 3
ALIKE = 0.7  # the correlation of stations that share their weather
CLEARLY_LESS = 0.25  # in correlation
NEAR_KM, FAR_KM = 250.0, 700.0  # stations share their weather within the first, and never beyond the second
COAST_KM = 450.0  # within which a coast may share more of its weather along its length than with the land behind it
ISOLATED = 3.5  # in the network's usual distances to a second neighbour
CHUNK = 500  # stations whose correlations are held at once


def elsewhere(temperatures: dict[str, np.ndarray], rows: np.ndarray, places: pd.DataFrame) -> np.ndarray:
    """Mark those of the stations `rows`, said to be at `places`, that have the weather of stations far from there."""
    changes = _changes(temperatures, rows)
    present, changes = np.isfinite(changes).astype(np.float32), np.nan_to_num(changes)
    points, found = on_sphere(places), np.zeros(len(rows), bool)
    spacing = float(np.median(nearest_others(points, 2)[0][:, 1]))
    for chunk in np.array_split(np.arange(len(rows)), 1 + len(rows) // CHUNK):
        for row, correlations in zip(chunk.tolist(), _correlations(changes, present, chunk), strict=True):
            found[row] = _belongs_elsewhere(places, points, spacing, row, correlations)
    return found


def _changes(temperatures: dict[str, np.ndarray], rows: np.ndarray) -> np.ndarray:
    """Return each station's changes between blocks of days. They hold no climate, and hardly any season."""
    blocks = next(iter(temperatures.values())).shape[1] // BLOCK
    kept, lines = slice(None, None, 1 + blocks // MOST_BLOCKS), []
    for row in rows:
        means = [values[row, : blocks * BLOCK].reshape(-1, BLOCK).mean(1) for values in temperatures.values()]
        lines.append(finite_mean(np.diff(means)[:, kept], 0))
    return np.array(lines, np.float32)


def _correlations(changes: np.ndarray, present: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return (rows, stations) correlations on shared blocks. They are NaN with itself, or if too few are shared."""
    squares = changes**2
    result = changes[rows] @ changes.T / np.sqrt((squares[rows] @ present.T) * (present[rows] @ squares.T) + 1e-6)
    result[present[rows] @ present.T < FEWEST_SHARED] = np.nan
    result[np.arange(len(rows)), rows] = np.nan
    return result


def _belongs_elsewhere(
    places: pd.DataFrame, points: np.ndarray, spacing: float, row: int, correlations: np.ndarray
) -> bool:
    others = np.flatnonzero(np.isfinite(correlations))
    if len(others) < MATCHES:
        return False
    points, point, correlations = points[others], points[row], correlations[others]
    matches = np.argpartition(-correlations, MATCHES - 1)[:MATCHES]
    likeness, distances = np.median(correlations[matches]), _distances(points, point)
    away = np.median(distances[matches])
    if likeness < ALIKE or away < NEAR_KM:
        return False

    # Two stations may share a mistake, so it takes two neighbours to vouch for a place.
    neighbours = np.sort(correlations[distances < away / 2])
    if len(neighbours) >= 2:
        return bool(away > COAST_KM and neighbours[-2] < likeness - CLEARLY_LESS)

    # It stands alone. That is suspect only if the other stations do not.
    isolation = np.sort(distances)[1]
    if isolation < ISOLATED * spacing:
        return False
    mended = min(_distances(points, slip).min() for slip in _slips(*places.iloc[row][["lon", "lat"]]))
    return bool(isolation > FAR_KM or mended < min(NEAR_KM, away / 4))


def _distances(points: np.ndarray, point: np.ndarray) -> np.ndarray:
    return SPHERE.length(np.linalg.norm(points - point, axis=1))


def _slips(lon: float, lat: float) -> np.ndarray:
    """Return the points that were meant, if a sign was dropped or the coordinates were swapped."""
    meant = [(-lon, lat), (lon, -lat), (-lon, -lat), (lat, lon)]
    return SPHERE.embed(np.array(meant))
