"""A simulated study as it is put together: its columns, their names and units, and what is true of it."""

import zlib
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tests.trial.families import IDENTITY, Link

HELD_OUT = 100


@dataclass(frozen=True)
class Truth:
    """The true value of a row of `summary`, or of a parameter at the held-out rows.

    `unit` is that of its link scale, so `deviations` are the same in every presentation of a study.
    """

    name: str
    kind: str
    value: float | np.ndarray
    link: Link = IDENTITY
    unit: float = 1.0

    def deviations(self, values):
        with np.errstate(all="ignore"):
            return (self.link.raw(np.asarray(values, float)) - self.link.raw(self.value)) / self.unit


class Study:
    """The first `rows` rows are fitted, and the rest are held out.

    Each `presentation` of one seed has the same random numbers. 0 has units of 1, and each other has its own units from
    1e-4 to 1e6. From 2 on, the rows are shuffled too, and the columns have awkward names.
    """

    def __init__(self, seed, rows, design, presentation):
        self.seed, self.rows, self.count, self.presentation = seed, rows, rows + HELD_OUT, presentation
        self.rng = np.random.default_rng([seed, 1])
        self.places = design(self.rng, self.count)
        self.columns, self.parameters, self.surfaces = {}, [], {}

    def _presenting(self, what):
        return np.random.default_rng([self.seed, 2, self.presentation, zlib.crc32(what.encode())])

    def unit(self, column):
        return 10 ** self._presenting(column).uniform(-4, 6) if self.presentation else 1.0

    def name(self, column):
        return f"Δ {column[::-1]} (µg/día)" if self.presentation > 1 else column

    def add(self, column, values):
        """Add a column, and return its name in the table."""
        self.columns[self.name(column)] = values
        return self.name(column)

    def tables(self):
        """The rows to fit, and the held-out ones."""
        table = pd.DataFrame(self.columns)
        order = self._presenting("order").permutation(self.rows) if self.presentation > 1 else np.arange(self.rows)
        return table.iloc[order], table[self.rows :]
