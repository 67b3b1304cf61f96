"""The daily values that a fit keeps, for changes between periods and for weather."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from spatialgh.climate.breaks.homogenise import LABELS
from spatialgh.climate.breaks.monthly import later_sums
from spatialgh.climate.daily import Daily
from spatialgh.stations.contents import day_numbers

NO_TABLE = pd.DataFrame(
    {"station_id": np.zeros(0, str), "date": np.zeros(0, "datetime64[s]"), "source": np.zeros(0, str)}
)


@dataclass(frozen=True, eq=False)
class Records:
    """One quantity's (stations, days) `values` as they were read, at the stations `ids`, and the fit's breaks."""

    quantity: str
    ids: np.ndarray
    days: np.ndarray
    values: np.ndarray
    breaks: pd.DataFrame

    def daily(self, steps: np.ndarray) -> Daily:
        """Adjusted, with each station's usual rounding step in every year."""
        years = len(np.unique(self.days.astype("datetime64[D]").astype("datetime64[Y]")))
        return Daily(self.quantity, self.days, self.adjusted(), np.repeat(steps[:, None], years, axis=1))

    def adjusted(self) -> np.ndarray:
        values, label = self.values.astype(float), f"{LABELS[self.quantity]}_step"
        rows = {name: row for row, name in enumerate(self.ids)}
        for name, own in self.breaks.groupby("station_id") if label in self.breaks else ():
            if name in rows:
                added, row = (
                    later_sums(day_numbers(own["date"].to_numpy()), self.days, own[label].to_numpy()),
                    rows[name],
                )
                values[row] = values[row] * np.exp(added) if self.quantity == "range" else values[row] + added
        return values
