"""Bias steps: what a move or a new instrument does to a station's record."""

import warnings
from dataclasses import KW_ONLY, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from spatialgh.errors import DataWarning, InputError, listed
from spatialgh.language.context import TermContext
from spatialgh.latent.protocol import LatentModel
from spatialgh.latent.step_prior import drawn_variances, student_variances
from spatialgh.latent.term import LatentTerm
from spatialgh.storage.kinds import stored
from spatialgh.tables import Data, Table


@stored("term.steps")
class Steps(LatentTerm):
    """Each station's bias against its latest segment, which is 0. `sg.exp` of it is a factor.

    The steps have a Student prior with 3 degrees of freedom, so most may be tiny and a few large.

    Parameters
    ----------
    breaks
        A table with the columns `station` and `time`, as the data have. A new segment starts on its date. A date
        that does not split the station's record is ignored.
    station, time
        The names of those two columns.
    sd
        The scale of the Student prior: a number to fix it, or its prior. The default is that of `LatentTerm`.
    replicate
        It must be left out, since steps belong to their stations already.
    name, key
        Its name in results, and its identity. See `LatentTerm`.

    Examples
    --------
    >>> sg.Steps(pd.DataFrame({"station_id": ["A", "B"], "date": ["1994-06-01", "2003-01-15"]}), sd=0.5)
    Steps(station_id, date)
    """

    breaks: Data
    _: KW_ONLY
    station: str = "station_id"
    time: str = "date"

    def __post_init__(self) -> None:
        table = Table.of(self.breaks, self.design_columns())
        for name in self.design_columns():
            table.refuse(table.unusable(name), name, "of the breaks is missing")
        if self.replicate:
            raise InputError("Steps belong to their stations already, so leave out replicate.")
        object.__setattr__(self, "breaks", table.frame.reset_index(drop=True))

    def design_columns(self) -> list[str]:
        return [self.station, self.time]

    def model(self, table: Table, context: TermContext) -> StepsModel:
        if context.as_time:
            raise InputError("Steps belong to stations, so they cannot be a field's time. Add them to the field.")
        given = Table.of(self.breaks, self.design_columns())
        if given.holds_dates(self.time) != table.holds_dates(self.time):
            raise InputError(f"Column {self.time!r} must hold dates in both the data and the breaks, or in neither.")
        records = pd.Series(table.numbers(self.time)).groupby(table.labels(self.station)).agg(["min", "max"])
        breaks = pd.DataFrame({"station": given.labels(self.station), "at": given.numbers(self.time)})
        breaks = breaks.assign(text=given.frame[self.time].astype(str)).join(records, "station")
        if breaks["min"].isna().any():
            names = listed(breaks["station"][breaks["min"].isna()].unique())
            warnings.warn(f"The breaks name stations that the data do not have: {names}.", DataWarning, 2)
        breaks = breaks.query("min < at <= max").drop_duplicates(["station", "at"])
        if breaks.empty:
            raise InputError(f"No break of {context.name} lies inside its station's record. Leave the term out.")
        labels = (breaks["station"] + ", " + breaks["text"]).tolist()
        arrays = breaks["station"].to_numpy(str), breaks["at"].to_numpy()
        return StepsModel((self.station, self.time), *arrays, labels, np.ones(len(breaks)))


@stored("model.steps")
class StepsModel(LatentModel):
    """One value for each break: the record after it less the record before.

    Normal priors with these `mixing_variances` stand for the Student prior.
    """

    columns: tuple[str, str]  # of the station and the time
    stations: np.ndarray
    times: np.ndarray
    labels: list[str]
    mixing_variances: np.ndarray
    heavy_tailed = True

    @property
    def size(self) -> int:
        return len(self.times)

    @property
    def value_names(self) -> list[str]:
        return self.labels

    def precision(self, *values: float) -> sparse.dia_array:
        return sparse.diags_array(1 / self.mixing_variances)

    def reweighted(self, squares: np.ndarray) -> tuple[Self, float]:
        variances = student_variances(squares)
        return replace(self, mixing_variances=variances), np.abs(np.log(variances / self.mixing_variances)).max()

    def mixing_scales(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return np.sqrt(drawn_variances((self.size, count), rng) / self.mixing_variances[:, None])

    def design(self, table: Table) -> sparse.csr_array:
        rows = pd.DataFrame({"station": table.labels(self.columns[0]), "time": table.numbers(self.columns[1])})
        breaks = pd.DataFrame({"station": self.stations, "at": self.times, "column": np.arange(self.size)})
        pairs = rows.reset_index().merge(breaks).query("time < at")
        return sparse.csr_array((-np.ones(len(pairs)), (pairs["index"], pairs["column"])), (len(table), self.size))
