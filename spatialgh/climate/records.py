"""The daily values that a fit keeps, for changes between periods and for weather."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from spatialgh.climate.breaks.history import label_of
from spatialgh.climate.daily import Daily, year_index
from spatialgh.climate.months import later_sums
from spatialgh.stations.contents import day_numbers
from spatialgh.stations.variables import Variable

NO_TABLE = pd.DataFrame(
    {"station_id": np.zeros(0, str), "date": np.zeros(0, "datetime64[s]"), "source": np.zeros(0, str)}
)


@dataclass(frozen=True, eq=False)
class Records:
    """One variable's (stations, days) `values` as they were read, at the stations `ids`, and the fit's breaks."""

    variable: Variable
    ids: np.ndarray
    days: np.ndarray
    values: np.ndarray
    breaks: pd.DataFrame

    def daily(self, rounding: np.ndarray) -> Daily:
        """Return the adjusted values, with each station's usual `rounding` in every year."""
        years = year_index(self.days)[-1] + 1
        return Daily(self.variable, self.days, self.adjusted(), np.repeat(rounding[:, None], years, axis=1))

    def adjusted(self) -> np.ndarray:
        """Return the values with the breaks taken out."""
        values, label = self.values.astype(float), f"{label_of(self.variable)}_step"
        rows = {name: row for row, name in enumerate(self.ids)}
        for name, breaks in self.breaks.groupby("station_id") if label in self.breaks else ():
            if name in rows:
                added = later_sums(day_numbers(breaks["date"].to_numpy()), self.days, breaks[label].to_numpy())
                values[rows[name]] = self.variable.adjusted(values[rows[name]], added)
        return values
