"""The posterior of a model's named numbers: coefficients, ranges, standard deviations and correlations."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtr, ndtri

from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.distributions.special import trapezoid
from spatialgh.inference.cubature import cubature
from spatialgh.inference.mcmc.sample import AnyPosterior, SampledPosterior, mixing
from spatialgh.inference.mixture import MixturePosterior
from spatialgh.inference.posterior import GaussianPosterior
from spatialgh.language.effects import ResolvedEffects
from spatialgh.language.links import Link
from spatialgh.language.observed import constant_links
from spatialgh.language.priors import OuterParameter
from spatialgh.results.normal_mixtures import quantiles_at_scores
from spatialgh.sparse import Design


@dataclass(frozen=True, eq=False)
class Estimand:
    """One row of the summary. Its value is link.value(row @ v), where v holds x, then psi, and then a 1."""

    name: str
    row: sparse.csr_array
    link: Link
    role: str

    def values(self, latent: np.ndarray, outer: np.ndarray) -> np.ndarray:
        """Return its value in each of some (size, m) and (outer, m) draws."""
        inner, rest = self.row[:, : len(latent)], self.row[:, len(latent) :]
        from_outer = rest @ np.vstack([outer, np.ones(outer.shape[1])])
        return self.link.value(inner.data @ latent[inner.indices] + from_outer[0])


def estimands(resolved: ResolvedModel) -> Iterator[Estimand]:
    """Yield the named numbers. A constant that is a whole parameter of a family has that parameter's link."""
    layout, whole = resolved.layout, constant_links(resolved.model)
    for key, term in layout.resolved_terms.items():
        if isinstance(term, ResolvedEffects) and not term.bounded:
            matrix, role = layout.coefficients(key), "outer" if term.outer else layout.role(key)
            for index, label in enumerate(term.labels):
                yield Estimand(label, matrix[[index]], whole.get(key, Link()), role)
            continue
        for index, label in enumerate(layout.blocks[key].value_names if key in layout.blocks else ()):
            yield Estimand(f"{term.name}[{label}]", layout.raw_values(key)[[index]], Link(), layout.role(key))
        for outer in (outer for outer in term.outer if outer.shown):
            row = sparse.eye_array(1, layout.width, k=layout.size + layout.outer.index(outer), format="csr")
            yield Estimand(outer.name, row, outer.link, "outer")


def summary(posterior: AnyPosterior, level: float) -> pd.DataFrame:
    rows = _of_sample(posterior, level) if isinstance(posterior, SampledPosterior) else _of_gaussian(posterior, level)
    return pd.DataFrame.from_dict(rows | _anisotropies(posterior, level), orient="index").rename_axis("parameter")


def _anisotropies(posterior: AnyPosterior, level: float) -> dict[str, dict[str, Any]]:
    """Give each estimated stretch as a ratio and an angle, whose interval lies within 90 degrees of its centre."""
    layout, rows = posterior.resolved.layout, {}
    for block in layout.blocks.values():
        if not block.field or not isinstance(block.field.stretch[0], OuterParameter):
            continue
        indices = [index for index, parameter in enumerate(layout.outer) if parameter in block.field.stretch]
        if isinstance(posterior, SampledPosterior):
            stretch = posterior.outer[..., indices] @ [1, 1j]
        else:
            root = np.linalg.cholesky(posterior.marginal_covariance[np.ix_(indices, indices)])
            stretch = (posterior.outer_mean[indices] + cubature(2, 4096)[0] @ root.T) @ [1, 1j]
        angle = np.degrees(np.angle(stretch.mean()) + np.angle(stretch / stretch.mean())) / 2
        for name, values in {"ratio": np.exp(np.abs(stretch)), "angle": angle}.items():
            rows[f"{block.name}.{name}"] = _of_draws(values, level, "outer")
    return rows


def _of_draws(values: np.ndarray, level: float, role: str) -> dict[str, Any]:
    """Summarise draws, with their mixing if they are (chains, draws)."""
    ends = zip(("lower", "median", "upper"), np.quantile(values, 0.5 + level * np.array([-0.5, 0, 0.5])), strict=True)
    quality = zip(("r_hat", "ess"), mixing(values[..., None]), strict=True) if values.ndim > 1 else ()
    return {"mean": values.mean(), "sd": values.std(), **dict(ends), "role": role, **dict(quality)}


def _of_sample(sample: SampledPosterior, level: float) -> dict[str, dict[str, Any]]:
    rows = {}
    for parameter in estimands(sample.resolved):
        values = np.array([parameter.values(x.T, psi.T) for x, psi in zip(sample.latent, sample.outer, strict=True)])
        rows[parameter.name] = _of_draws(values, level, parameter.role)
    return rows


def _of_gaussian(posterior: GaussianPosterior, level: float) -> dict[str, dict[str, Any]]:
    (nodes, weights), tail, rows = trapezoid(0.25, 9), (1 - level) / 2, {}
    for parameter in estimands(posterior.resolved):
        raw = _at_scores(posterior, parameter.row, np.append(nodes, ndtri([tail, 0.5, 1 - tail])))
        values, ends = np.split(parameter.link.value(raw), [-3])
        rows[parameter.name] = {
            "mean": values @ weights,
            "sd": np.sqrt((values - values @ weights) ** 2 @ weights),
            **dict(zip(("lower", "median", "upper"), np.sort(ends), strict=True)),
            "role": parameter.role,
        }
    return rows


def _at_scores(posterior: GaussianPosterior, row: sparse.csr_array, scores: np.ndarray) -> np.ndarray:
    """Return the quantiles of a linear function of the joint vector, at these normal scores."""
    size = posterior.resolved.layout.size
    inner, outer, offset = row[:, :size], row[:, size:-1].toarray()[0], row[:, -1:].sum()
    placed = Design([inner]).on(posterior.resolved.pattern)
    if isinstance(posterior, MixturePosterior):
        if not inner.nnz:
            return np.quantile(posterior.outer_draws @ outer, ndtr(scores)) + offset
        variances = np.array([placed.covariances(part).ravel() for part in posterior.covariances])
        means = (inner @ posterior.means.T + posterior.points @ outer + offset).T
        return quantiles_at_scores(posterior.weights, means, variances, scores)[0]
    variance = placed.covariances(posterior.covariance).item()
    if inner.nnz and posterior.outer_root.size:
        variance += ((inner @ posterior.loadings + outer @ posterior.outer_root) ** 2).sum()
    else:
        variance += outer @ posterior.marginal_covariance @ outer
    return (inner @ posterior.mean)[0] + outer @ posterior.outer_mean + offset + np.sqrt(variance) * scores
