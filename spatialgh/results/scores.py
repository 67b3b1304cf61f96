"""Scores of predictions against what was observed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from spatialgh.errors import check_probabilities
from spatialgh.results.predictive import Predictive

PROBABILITIES = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)


def interval_score(value: Any, low: Any, high: Any, level: float) -> Any:
    """Return the interval's width, plus 2 / (1 - level) times the distance by which it misses the value."""
    return high - low + 2 / (1 - level) * (np.maximum(low - value, 0) + np.maximum(value - high, 0))


def score_rows(predictive: Predictive, y: np.ndarray, level: float) -> dict[str, Any]:
    """Return the columns of `Scores.rows` for the observed values `y`."""
    low, high = predictive.quantile([(1 - level) / 2, (1 + level) / 2])
    return {
        "observed": y,
        "mean": predictive.mean,
        "log_score": -predictive.log_prob(y),
        "crps": predictive.crps(y),
        "interval_score": interval_score(y, low, high, level),
        "pit": predictive.pit(y),
    }


@dataclass(frozen=True, eq=False)
class Scores:
    """Scores of held-out values. For each of them, lower is better.

    Attributes
    ----------
    rows
        One row for each value: its `variable`, the `observed` value, the predictive `mean`, the `log_score`
        (minus the log density, with all constants), `crps`, `interval_score` and `pit`. A model's count, or its rounded
        or censored value, has a probability in place of a density. A station's day has its interval's mean density.
    level
        The probability of the central interval behind `interval_score` and `coverage`.

    Examples
    --------
    >>> fit = sg.Model(y=sg.Observed(dist.Normal, loc=0.0, scale=1.0)).fit({"y": [0.0]})
    >>> scores = fit.score({"y": [-1.0, 0.0, 1.0, 3.0]})
    >>> scores.summary().loc["y", ["log_score", "coverage"]].round(2).tolist()
    [2.29, 0.75]
    >>> scores.quantile_coverage([0.25, 0.75]).loc["y"].tolist()
    [0.25, 0.5]
    """

    rows: pd.DataFrame
    level: float

    def summary(self, by: str | Sequence[str] = "variable") -> pd.DataFrame:
        """Return the mean scores, the RMSE, the intervals' coverage and the number of values.

        Parameters
        ----------
        by
            The column or columns of `rows` to group by.
        """
        rows = self.rows.assign(
            rmse=(self.rows["observed"] - self.rows["mean"]) ** 2,
            coverage=(self.rows["pit"] - 0.5).abs().le(self.level / 2).where(self.rows["pit"].notna()).astype(float),
        )
        groups = rows.groupby(by if isinstance(by, str) else list(by))
        means = groups[["log_score", "crps", "rmse", "interval_score", "coverage"]].mean()
        return means.assign(rmse=np.sqrt(means["rmse"]), count=groups["log_score"].count())

    def quantile_coverage(self, probabilities: Sequence[float] = PROBABILITIES) -> pd.DataFrame:
        """Return the share of each variable's values below each predicted quantile.

        Parameters
        ----------
        probabilities
            Those of the quantiles. Calibrated predictions give the same shares.
        """
        pit = self.rows.dropna(subset="pit").set_index("variable")["pit"]
        shares = {p: pit.le(p) for p in check_probabilities("probabilities", probabilities)}
        return pd.DataFrame(shares).groupby("variable").mean()

    def __repr__(self) -> str:
        return f"Scores, with {self.level:.0%} intervals\n{self.summary().to_string(float_format='{:.4g}'.format)}"
