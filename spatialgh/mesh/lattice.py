"""Meshes on the nodes of a grid."""

import numpy as np

from spatialgh.errors import InputError
from spatialgh.mesh.build import MOST_VERTICES
from spatialgh.mesh.geometry import Sphere, Surface, unbroken

GROWTH = 1.6  # of the spacing, from each outer line to the next
MOST_NODES_PER_ROW = 20  # beyond which the rows are scattered places


def lattice(surface: Surface, places: np.ndarray, every: int, margin: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the vertices and cells of the grid that `places` lie on. Corners go anticlockwise from the south-west."""
    x, y = (_distinct(values) for values in places.T)
    if min(len(x), len(y)) < 2 or len(x) * len(y) > MOST_NODES_PER_ROW * len(places):
        raise InputError(
            f"These {len(places):,} rows have {len(x):,} and {len(y):,} different coordinates, which is no grid. "
            "Use sg.Mesh.around for scattered places."
        )
    if isinstance(surface, Sphere):
        x = _distinct(unbroken(x))
    x, y = _lines(x, every), _lines(y, every)
    if len(x) * len(y) > MOST_VERTICES:
        raise InputError(f"The grid has {len(x) * len(y):,} nodes, and the limit is {MOST_VERTICES:,}. Give every=.")
    if not isinstance(surface, Sphere):
        return _joined(surface, _widened(x, margin), _widened(y, margin))
    degrees = np.degrees(margin / surface.radius)
    wide = _widened(x, degrees / np.cos(np.radians(np.abs(y).min())))
    if whole := np.ptp(wide) >= 360:  # close the ring
        gap = np.linspace(x[-1], x[0] + 360, 1 + round((x[0] + 360 - x[-1]) / np.diff(x).max()))
        wide = np.concatenate([x[:-1], gap[:-1], x[:1]])
    return _joined(surface, wide % 360, np.unique(_widened(y, degrees).clip(-90, 90)), whole)


def _distinct(values: np.ndarray) -> np.ndarray:
    """Return the distinct values in order. Those that differ only in their last digits are one."""
    values = np.unique(values)
    return values[np.diff(values, prepend=-np.inf) > 1e-6 * np.ptp(values)]


def _lines(values: np.ndarray, every: int) -> np.ndarray:
    """Put in a grid's missing lines, and then keep one in `every`."""
    numbers = np.cumsum([0, *np.maximum(np.round(np.diff(values) / np.median(np.diff(values))), 1)])
    if numbers[-1] > MOST_VERTICES:
        raise InputError(f"The coordinates from {values[0]:g} to {values[-1]:g} have too wide a gap for one grid.")
    return np.interp(np.append(np.arange(0, max(numbers[-1] - every // 2, 1), every), numbers[-1]), numbers, values)


def _widened(lines: np.ndarray, margin: float) -> np.ndarray:
    step = np.median(np.diff(lines))
    count = int(np.ceil(np.log1p(margin * (GROWTH - 1) / step) / np.log(GROWTH)))
    beyond = step * np.cumsum(GROWTH ** np.arange(count))
    return np.concatenate([lines[0] - beyond[::-1], lines, lines[-1] + beyond])


def _joined(surface: Surface, x: np.ndarray, y: np.ndarray, ring: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Return the vertices and cells of these lines. A pole is one vertex."""
    number = np.arange(len(x) * len(y)).reshape(len(y), len(x))
    if ring:
        number[:, -1] = number[:, 0]
    if isinstance(surface, Sphere):
        number[np.abs(y) == 90] = number[np.abs(y) == 90, :1]
    corners = np.stack([number[:-1, :-1], number[:-1, 1:], number[1:, 1:], number[1:, :-1]], axis=-1)
    used, cells = np.unique(corners, return_inverse=True)
    return np.column_stack([x[used % len(x)], y[used // len(x)]]), cells.reshape(-1, 4)


def halved(cells: np.ndarray, rising: bool) -> np.ndarray:
    """Cut cells into triangles, from south-west to north-east if `rising`, and otherwise the other way."""
    triangles = cells[:, [0, 1, 2, 0, 2, 3] if rising else [0, 1, 3, 1, 2, 3]].reshape(-1, 3)
    return triangles[(triangles != np.roll(triangles, 1, 1)).all(1)]
