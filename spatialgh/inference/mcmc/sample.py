"""A posterior as the draws of several Markov chains."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin
from scipy.special import ndtri

from spatialgh.compiler.layout import Layout
from spatialgh.compiler.precision import PriorStructure
from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.progress import each
from spatialgh.sparse import PartCholesky

WATCHED = 50  # values of each latent term


@dataclass(frozen=True, eq=False)
class SampledPosterior:
    """(chains, draws, ...) raw `outer` parameters, `latent` values in single precision, and NUTS's `statistics`."""

    resolved: ResolvedModel
    outer: np.ndarray
    latent: np.ndarray
    statistics: dict[str, np.ndarray]

    def __len__(self) -> int:
        return self.outer.shape[0] * self.outer.shape[1]

    def take(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(size, k) latent values and (outer, k) parameters. Draws are numbered through one chain after another."""
        index = np.divmod(numbers, self.outer.shape[1])
        return self.latent[index].T.astype(float, order="C"), self.outer[index].T

    def draws(self, count: int, rng: np.random.Generator, most: int) -> Iterator[tuple[np.ndarray, ...]]:
        """As `GaussianPosterior.draws`. No draw repeats until all are used, and all of them come in their own order."""
        chosen = np.arange(count) if count == len(self) else np.resize(rng.permutation(len(self)), count)
        for batch in np.array_split(np.arange(count), -(-count // most)):
            yield batch, *self.take(chosen[batch])

    def extended(self, layout: Layout, places: np.ndarray, links: Any) -> SampledPosterior:
        """With new levels, which are drawn from the prior given the old ones at `places`."""
        structure, rng = PriorStructure(layout), np.random.default_rng(layout.size)
        cholesky = PartCholesky(structure.pattern, ~np.isin(np.arange(layout.size), places))
        latent = np.zeros((*self.outer.shape[:2], layout.size), np.float32)
        latent[..., places] = self.latent
        for index in each(list(np.ndindex(self.outer.shape[:2])), "Drawing new levels"):
            prior = structure.at(self.outer[index]).values
            factor, pull = cholesky.factor(prior), structure.pattern.multiplier(prior)(latent[index])
            latent[index] += factor.colour(rng.standard_normal(layout.size)) - factor.solve(pull)
        return replace(self, resolved=self.resolved.with_layout(layout), latent=latent)

    @cached_property
    def mixing(self) -> dict[str, tuple[float, float]]:
        """The R-hat and effective sample size of each outer parameter, and the worst of each latent term."""
        layout = self.resolved.layout
        series = {parameter.name: self.outer[..., [index]] for index, parameter in enumerate(layout.outer)}
        for key, block in layout.blocks.items():
            if key in layout.resolved_terms and layout.role(key) != "quadrature":
                series[block.name] = self.latent[..., layout.slices[key]][..., :: -(-block.size // WATCHED)]
        return {name: mixing(values) for name, values in series.items()}

    @property
    def divergences(self) -> int:
        return int(self.statistics["diverging"].sum())


def mixing(values: np.ndarray) -> tuple[float, float]:
    """The largest split R-hat and the least effective sample size of the ranks of (chains, draws, k) values."""
    flat = values.reshape(-1, values.shape[2])
    scores = ndtri((scipy.stats.rankdata(flat, axis=0) - 0.375) / (len(flat) + 0.25)).reshape(values.shape)
    halves = np.concatenate(np.split(scores[:, : values.shape[1] // 2 * 2], 2, axis=1))
    with np.errstate(all="ignore"):
        r_hat, sizes = split_gelman_rubin(scores).max(), effective_sample_size(halves)
    # Antithetic chains can make the estimate negative, or larger than can be believed.
    most = len(flat) * np.log10(len(flat))
    return float(np.nan_to_num(r_hat, nan=np.inf)), float(
        np.nan_to_num(np.where(sizes < 0, most, sizes).min().clip(0, most))
    )
