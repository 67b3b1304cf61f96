"""Smooth surfaces as sums of cosine waves."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY

import numpy as np

from spatialgh.errors import InputError, check_count
from spatialgh.language.context import TermContext
from spatialgh.language.expressions import as_names
from spatialgh.latent.closed_form import StandardNormal
from spatialgh.latent.term import LatentTerm
from spatialgh.mesh.geometry import nearest_turn, unbroken
from spatialgh.mesh.inputs import GEOGRAPHIC
from spatialgh.storage.kinds import stored
from spatialgh.tables import Table


@stored("term.cosines")
class Cosines(LatentTerm):
    """A smooth surface without a level: the slowest cosine waves over the span of the data.

    A wave's prior sd falls with the square of its frequency. Beyond the data, the surface keeps its value at the edge.

    Parameters
    ----------
    column
        One to three numeric columns.
    size
        The number of waves in all, at most 500.
    sd, replicate, name, key
        Its standard deviation, the columns whose levels get independent copies, its name in results, and its
        identity. See `LatentTerm`.

    Examples
    --------
    >>> sg.Cosines(["lon", "lat"], size=12)
    Cosines(lon, lat)
    """

    column: str | Sequence[str]
    _: KW_ONLY
    size: int = 24
    smooth = True

    def design_columns(self) -> list[str]:
        return list(as_names(self.column))

    def model(self, table: Table, context: TermContext) -> CosineSeries:
        names = as_names(self.column)
        check_count(f"The size of {context.name}, its number of waves,", self.size, most=500)
        if len(names) > 3:
            raise InputError(f"{context.name} needs one to three columns.")
        turns = [column.lower() in {pair[0] for pair in GEOGRAPHIC} for column in names]
        seen = (unbroken(x) if turn else x for x, turn in zip(map(table.numbers, names), turns, strict=True))
        low, span = np.transpose([(x.min(), np.ptp(x)) for x in seen])
        if not span.all():
            raise InputError(f"Column {names[span.argmin()]!r} has one value only, so no surface can vary along it.")
        waves = np.indices([int(2 * self.size ** (1 / len(names))) + 1] * len(names)).reshape(len(names), -1).T
        waves = waves[np.argsort((waves**2).sum(1), kind="stable")[1 : self.size + 1]]
        sds = 1 / (4 + (waves**2).sum(1))
        sds *= np.sqrt(2.0 ** (waves > 0).sum(1) / (sds @ sds))
        return CosineSeries(names, tuple(turns), low, span, waves, sds)


@stored("model.cosines")
class CosineSeries(StandardNormal):
    """The coefficients of products of cosines over a box that starts at `low`, each times one of the `sds`.

    `waves` has each product's number of half cycles along each column, and `turns` marks the longitudes.
    """

    columns: tuple[str, ...]
    turns: tuple[bool, ...]
    low: np.ndarray
    span: np.ndarray
    waves: np.ndarray
    sds: np.ndarray

    @property
    def size(self) -> int:
        return len(self.sds)

    def design(self, table: Table) -> np.ndarray:
        x = np.column_stack([table.numbers(name) for name in self.columns])
        x = np.where(self.turns, nearest_turn(x, self.low + self.span / 2), x)
        angles = np.pi * np.clip((x - self.low) / self.span, 0, 1)
        slowest = np.cos(angles.T[:, :, None] * np.arange(self.waves.max() + 1))
        return self.sds * math.prod(along[:, orders] for along, orders in zip(slowest, self.waves.T, strict=True))
