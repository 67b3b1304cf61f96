"""The daily values that a fit keeps, for changes between periods and for weather."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from spatialgh.climate.breaks.homogenise import label_of
from spatialgh.climate.daily import Daily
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

    def daily(self, steps: np.ndarray) -> Daily:
        """Adjusted, with each station's usual rounding step in every year."""
        years = len(np.unique(self.days.astype("datetime64[D]").astype("datetime64[Y]")))
        return Daily(self.variable, self.days, self.adjusted(), np.repeat(steps[:, None], years, axis=1))

    def adjusted(self) -> np.ndarray:
        values, label = self.values.astype(float), f"{label_of(self.variable)}_step"
        rows = {name: row for row, name in enumerate(self.ids)}
        for name, own in self.breaks.groupby("station_id") if label in self.breaks else ():
            if name in rows:
                added = later_sums(day_numbers(own["date"].to_numpy()), self.days, own[label].to_numpy())
                values[rows[name]] = self.variable.adjusted(values[rows[name]], added)
        return values
