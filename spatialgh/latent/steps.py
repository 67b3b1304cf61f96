"""Bias steps: what a move or a new instrument does to a station's record."""

import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from spatialgh.errors import DataWarning, InputError, listed
from spatialgh.latent.axes import KroneckerFactor, Precision
from spatialgh.latent.blocks import TermContext
from spatialgh.latent.random import Random
from spatialgh.storage.kinds import stored
from spatialgh.tables import Table


@stored("axis.steps")
@dataclass(frozen=True, eq=False)
class StepSizes(KroneckerFactor):
    """One value for each break: the record after it less the record before."""

    columns: tuple[str, str]  # of the station and the time
    stations: np.ndarray
    times: np.ndarray
    labels: list[str]
    variances: np.ndarray

    @property
    def size(self) -> int:
        return len(self.times)

    def precision(self, values: Sequence[float]) -> Precision:
        return Precision(1 / self.variances, -np.log(self.variances).sum())

    def design(self, table: Table) -> sparse.csr_array:
        rows = pd.DataFrame({"station": table.labels(self.columns[0]), "time": table.numbers(self.columns[1])})
        breaks = pd.DataFrame({"station": self.stations, "at": self.times, "column": np.arange(self.size)})
        pairs = rows.reset_index().merge(breaks).query("time < at")
        return sparse.csr_array((-np.ones(len(pairs)), (pairs["index"], pairs["column"])), (len(table), self.size))


@stored("term.steps")
@dataclass(frozen=True, eq=False, repr=False)
class Steps(Random):
    """Each station's bias against its latest segment, which is 0. `sg.exp` of it is a factor.

    The steps have a Student prior with 3 degrees of freedom and the scale `sd`, so most may be tiny and a few large.

    Parameters
    ----------
    breaks
        A table with the columns `station` and `time`, as the data have. A new segment starts on its date. A date
        that does not split the station's record is ignored.
    """

    breaks: Any
    _: KW_ONLY
    station: str = "station_id"
    time: str = "date"

    def __post_init__(self) -> None:
        table = Table.of(self.breaks, self.own_columns())
        for name in self.own_columns():
            table.refuse(table.unusable(name), name, "of the breaks is missing")
        if self.replicate:
            raise InputError("Steps belong to their stations already, so leave out replicate.")
        object.__setattr__(self, "breaks", table.frame.reset_index(drop=True))

    def own_columns(self) -> list[str]:
        return [self.station, self.time]

    def axes(self, table: Table, context: TermContext) -> tuple[KroneckerFactor, ...]:
        given = Table(self.breaks)
        if given.holds_dates(self.time) != table.holds_dates(self.time):
            raise InputError(f"Column {self.time!r} must hold dates in both the data and the breaks, or in neither.")
        records = pd.Series(table.numbers(self.time)).groupby(table.labels(self.station)).agg(["min", "max"])
        breaks = pd.DataFrame({"station": given.labels(self.station), "at": given.numbers(self.time)})
        breaks = breaks.assign(text=self.breaks[self.time].astype(str)).join(records, "station")
        if breaks["min"].isna().any():
            names = listed(breaks["station"][breaks["min"].isna()].unique())
            warnings.warn(f"The breaks name stations that the data do not have: {names}.", DataWarning, 2)
        breaks = breaks.query("min < at <= max").drop_duplicates(["station", "at"])
        if breaks.empty:
            raise InputError(f"No break of {context.name} lies inside its station's record. Leave the term out.")
        labels = (breaks["station"] + ", " + breaks["text"]).tolist()
        arrays = breaks["station"].to_numpy(str), breaks["at"].to_numpy()
        return (StepSizes((self.station, self.time), *arrays, labels, np.ones(len(breaks))),)
