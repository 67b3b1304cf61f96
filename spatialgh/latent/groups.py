"""Independent values for the levels of some columns: the model of `sg.IID`, and of any term's replicates."""

from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from spatialgh.latent.closed_form import StandardNormal
from spatialgh.storage.kinds import stored
from spatialgh.tables import Table, indicators


def group_labels(table: Table, columns: tuple[str, ...]) -> np.ndarray:
    """Return one label for each row, which joins its labels in these columns."""
    labels = table.labels(columns[0])
    for name in columns[1:]:
        labels = np.strings.add(np.strings.add(labels, " | "), table.labels(name))
    return labels


@stored("model.groups")
class Groups(StandardNormal):
    """One standard normal value for each level."""

    columns: tuple[str, ...]
    levels: pd.Index
    independent = unit_variance = True

    @classmethod
    def of(cls, table: Table, columns: tuple[str, ...]) -> Groups:
        return cls(columns, pd.Index(np.unique(group_labels(table, columns))))

    @property
    def size(self) -> int:
        return len(self.levels)

    def design(self, table: Table) -> sparse.csr_array:
        return indicators(self.levels.get_indexer(group_labels(table, self.columns)), self.size)

    def extended(self, table: Table) -> tuple[Self, np.ndarray]:
        new = Groups.of(table, self.columns).levels.difference(self.levels)
        return replace(self, levels=self.levels.append(new)) if len(new) else self, np.arange(self.size)
