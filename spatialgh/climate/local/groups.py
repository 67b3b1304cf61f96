"""Step one for a whole network: groups of stations, on a cluster if there is one, and kept for a restart."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np

from spatialgh.climate.daily import Daily, longest_first
from spatialgh.climate.local.estimates import GROUP, QuadraticLikelihood, StationEstimate, fit_group
from spatialgh.climate.local.means import SeasonalMean
from spatialgh.climate.marginals import SeasonalMarginal
from spatialgh.cluster import spread
from spatialgh.compiled import chunks
from spatialgh.files import PathLike, make_folder, replacing, resolved

type Group = tuple[np.ndarray, Daily, Path | None]  # its rows, its data, and the file that keeps its fits
_ZERO: Any = np.zeros(())
_LIKELIHOOD = QuadraticLikelihood(_ZERO, _ZERO, _ZERO, _ZERO, SeasonalMean(*[_ZERO] * 5))
_STRUCTURE = jax.tree.structure(StationEstimate(_LIKELIHOOD, _ZERO, 0.0, _ZERO, _ZERO, (_ZERO, _ZERO)))


def fit_each(
    marginal: SeasonalMarginal, daily: Daily, checkpoint: PathLike | None = None
) -> dict[int, StationEstimate]:
    """Return, by row, the estimates that converged. A group that the folder `checkpoint` has is not fitted again."""
    folder = None if checkpoint is None else make_folder(checkpoint, 0o700)
    pieces, found = chunks(longest_first(daily.values), GROUP), dict[int, StationEstimate]()
    for stage in (pieces[:1], pieces[1:]):  # the longest records set the prior of the others' shape
        shape = next(iter(found.values())).prior_mean if found else None
        wanted: list[Group] = []
        for rows in stage:
            group = daily.take(rows)
            if (path := _file(folder, marginal, group, shape)) and path.exists():
                found |= {int(rows[row]): estimate for row, estimate in _read(path).items()}
            else:
                wanted.append((rows, group, path))
        work = partial(_fitted, marginal, shape)
        for rows, path, fits in spread(work, wanted, f"Fitting {len(daily.values):,} stations", threaded=True):
            found |= {int(rows[row]): estimate for row, estimate in fits.items()}
            if path:
                _write(path, fits)
    return dict(sorted(found.items()))


def remove_checkpoint(checkpoint: PathLike) -> None:
    """Delete the stations' fits in a folder, and the folder if it holds nothing else."""
    for path in resolved(checkpoint).glob("stations-*.npz"):
        if re.fullmatch(r"stations-[0-9a-f]{32}", path.stem):
            path.unlink()
    with suppress(OSError):
        Path(checkpoint).rmdir()


def _fitted(
    marginal: SeasonalMarginal, shape: np.ndarray | None, group: Group
) -> Iterator[tuple[np.ndarray, Path | None, dict[int, StationEstimate]]]:
    yield group[0], group[2], fit_group(marginal, group[1], shape)


def _file(folder: Path | None, marginal: SeasonalMarginal, daily: Daily, shape: np.ndarray | None) -> Path | None:
    """Return the file of a group's estimates. Its name is a digest of all that they depend on."""
    if folder is None:
        return None
    code = marginal.family.distribution.__code__  # A user may have edited their family since.
    digest = hashlib.sha256(
        f"{version('spatialgh')} {marginal} {code.co_code!r} {code.co_names} {code.co_consts}".encode()
    )
    for array in (daily.days, daily.values, daily.rounding, _ZERO if shape is None else shape):
        digest.update(array.tobytes())
    return folder / f"stations-{digest.hexdigest()[:32]}.npz"


def _write(path: Path, fits: dict[int, StationEstimate]) -> None:
    with replacing(path) as draft:
        np.savez(draft, list(fits), *zip(*map(jax.tree.leaves, fits.values()), strict=True))


def _read(path: Any) -> dict[int, StationEstimate]:
    with np.load(path) as stored:
        return {row: jax.tree.unflatten(_STRUCTURE, arrays) for row, *arrays in zip(*stored.values(), strict=True)}
