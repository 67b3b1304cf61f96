"""Seasonal cycles as sums of harmonics."""

from dataclasses import KW_ONLY

import numpy as np

from spatialgh.errors import InputError, check_count
from spatialgh.language.context import TermContext
from spatialgh.language.waves import DAYS_PER_YEAR, harmonics
from spatialgh.latent.closed_form import StandardNormal
from spatialgh.latent.term import LatentTerm
from spatialgh.storage.kinds import stored
from spatialgh.tables import Table


@stored("term.harmonics")
class Harmonics(LatentTerm):
    """A seasonal cycle without a level. The k-th harmonic has a prior sd in proportion to 1 / k.

    Parameters
    ----------
    column
        The column of numbers or dates that the cycle runs along.
    order
        The number of harmonics, at most 50.
    period
        The length of the cycle. The default, a year in days, suits a column of dates or of days of the year.
    sd, replicate, name, key
        Its standard deviation, the columns whose levels get independent copies, its name in results, and its
        identity. See `LatentTerm`.

    Examples
    --------
    >>> sg.Harmonics("month", order=2, period=12)
    Harmonics(month)
    """

    column: str
    _: KW_ONLY
    order: int = 3
    period: float = DAYS_PER_YEAR
    smooth = True

    def model(self, table: Table, context: TermContext) -> HarmonicSeries:
        check_count(f"The order of {context.name}", self.order, most=50)
        if not self.period > 0:
            raise InputError(f"{context.name} needs a positive period.")
        if self.period == DAYS_PER_YEAR and np.ptp(table.numbers(self.column)) < 13:
            raise InputError(f"Column {self.column!r} does not look like days. Give its period, such as period=12.")
        first = 0 if context.as_time else 1  # a field's level varies in space as its cycle does
        sds = 1 / np.maximum(np.arange(self.order + 1), 1)
        return HarmonicSeries(self.column, self.period, np.repeat(sds / np.linalg.norm(sds[first:]), 2)[1 + first :])


@stored("model.harmonics")
class HarmonicSeries(StandardNormal):
    """The coefficients of a cosine and a sine of each harmonic, after a level if the number of `sds` is odd."""

    column: str
    period: float
    sds: np.ndarray
    unit_variance = True

    @property
    def size(self) -> int:
        return len(self.sds)

    def design(self, table: Table) -> np.ndarray:
        return harmonics(table.numbers(self.column) / self.period, self.size // 2)[:, -self.size :] * self.sds
