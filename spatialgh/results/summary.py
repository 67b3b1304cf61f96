"""The posterior of a model's named numbers: coefficients, ranges, standard deviations and correlations."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri

from spatialgh.inference.posterior import Posterior
from spatialgh.results.leaves import trapezoid
from spatialgh.sparse import Design
from spatialgh.terms.blocks import Effects
from spatialgh.terms.effects import Constant
from spatialgh.terms.links import Link
from spatialgh.terms.problem import Problem


@dataclass(frozen=True, eq=False)
class Parameter:
    """The value link.value(row @ joint vector)."""

    name: str
    row: sparse.csr_array
    link: Link
    role: str

    def values(self, latent: np.ndarray, outer: np.ndarray) -> np.ndarray:
        """For (size, m) and (outer, m) draws."""
        return self.link.value((self.row @ np.vstack([latent, outer, np.ones(latent.shape[1])]))[0])


def parameters(problem: Problem) -> Iterator[Parameter]:
    """A constant that is a whole parameter of a family is given on that parameter's own scale."""
    layout = problem.layout
    whole = {
        value.key: observed.link(name)
        for observed in problem.model.values()
        for name, value in observed.parameters.items()
        if isinstance(value, Constant)
    }
    for key, term in layout.bound.items():
        if isinstance(term, Effects) and not term.constrained:
            matrix, role = layout.coefficients(key), "outer" if term.outer else "inner"
            for index, label in enumerate(term.labels):
                yield Parameter(label, matrix[[index]], whole.get(key, Link()), role)
            continue
        for outer in term.outer:
            row = sparse.eye_array(1, layout.width, k=layout.size + layout.outer.index(outer), format="csr")
            yield Parameter(outer.name, row, outer.link, "outer")


def summary(posterior: Posterior, level: float) -> pd.DataFrame:
    size, (nodes, weights) = posterior.problem.layout.size, trapezoid(0.25, 9)
    tail, rows = (1 - level) / 2, {}
    for parameter in parameters(posterior.problem):
        inner, outer, offset = (parameter.row[:, part] for part in np.s_[:size, size:-1, -1:])
        mean = (inner @ posterior.mean + outer @ posterior.outer_mean)[0] + offset.sum()
        variance = Design([inner]).on(posterior.problem.pattern).covariances(posterior.covariance).item()
        if posterior.outer_root.size:
            variance += ((inner @ posterior.loadings + outer @ posterior.outer_root) ** 2).sum()
        else:
            variance += (outer @ (outer @ posterior.outer_covariance).T).item()
        values = parameter.link.value(mean + np.sqrt(variance) * nodes)
        low, median, high = np.sort(parameter.link.value(mean + np.sqrt(variance) * ndtri([tail, 0.5, 1 - tail])))
        rows[parameter.name] = {
            "mean": values @ weights,
            "sd": np.sqrt((values - values @ weights) ** 2 @ weights),
            "lower": low,
            "median": median,
            "upper": high,
            "role": parameter.role,
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("parameter")
