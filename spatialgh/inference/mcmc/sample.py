"""A posterior as the draws of several Markov chains."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from spatialgh.compiled import chunks
from spatialgh.compiler.layout import Layout
from spatialgh.compiler.precision import PriorStructure
from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.inference.posterior import GaussianPosterior
from spatialgh.progress import each
from spatialgh.sparse import PartCholesky

WATCHED = 50  # values of each latent term


@dataclass(frozen=True, eq=False)
class SampledPosterior:
    """The raw `outer` parameters, the `latent` values and NUTS's `statistics`, each of shape (chains, draws, ...)."""

    resolved: ResolvedModel
    outer: np.ndarray
    latent: np.ndarray  # in single precision
    statistics: dict[str, np.ndarray]

    def __len__(self) -> int:
        return self.outer.shape[0] * self.outer.shape[1]

    def draws(self, count: int, rng: np.random.Generator, most: int) -> Iterator[tuple[np.ndarray, ...]]:
        """Yield batches as `GaussianPosterior.draws` does. No draw repeats until all are used; all come in order."""
        chosen = np.arange(count) if count == len(self) else np.resize(rng.permutation(len(self)), count)
        for batch in chunks(np.arange(count), most):
            index = np.divmod(chosen[batch], self.outer.shape[1])
            yield batch, self.latent[index].T.astype(float, order="C"), self.outer[index].T

    def followed_by(self, later: SampledPosterior) -> SampledPosterior:
        """Return every second draw of these chains and of their `later` part."""

        def joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            return np.concatenate([first[:, ::2], second[:, first.shape[1] % 2 :: 2]], axis=1)

        statistics = {name: joined(values, later.statistics[name]) for name, values in self.statistics.items()}
        return SampledPosterior(
            self.resolved, joined(self.outer, later.outer), joined(self.latent, later.latent), statistics
        )

    def extended(self, layout: Layout, places: np.ndarray, links: Any) -> SampledPosterior:
        """Add new levels, which are drawn from the prior given the old ones at `places`."""
        structure, rng = PriorStructure(layout), np.random.default_rng(layout.size)
        cholesky = PartCholesky(structure.pattern, ~np.isin(np.arange(layout.size), places))
        latent = np.zeros((*self.outer.shape[:2], layout.size), np.float32)
        latent[..., places] = self.latent
        for index in each(list(np.ndindex(self.outer.shape[:2])), "Drawing new levels"):
            prior = structure.at(self.outer[index]).values
            factor, from_old = cholesky.factor(prior), structure.pattern.multiplier(prior)(latent[index])
            latent[index] += factor.colour(rng.standard_normal(layout.size)) - factor.solve(from_old)
        return replace(self, resolved=self.resolved.with_layout(layout), latent=latent)

    def watched(self, latent: bool = True) -> dict[str, np.ndarray]:
        """Return the (chains, draws, k) values of each outer parameter, and of a part of each latent term."""
        layout = self.resolved.layout
        series = {parameter.name: self.outer[..., [index]] for index, parameter in enumerate(layout.outer)}
        for key, block in layout.blocks.items() if latent else ():
            if key in layout.resolved_terms and layout.role(key) != "quadrature":
                series[block.name] = self.latent[..., layout.slices[key]][..., :: -(-block.size // WATCHED)]
        return series

    @property
    def divergences(self) -> int:
        return int(self.statistics["diverging"].sum())


type AnyPosterior = GaussianPosterior | SampledPosterior


def mixing(values: np.ndarray) -> tuple[float, float]:
    """Return the largest rank-normalised split R-hat and the least bulk effective size of (chains, draws, k) values."""
    from arviz_stats.base import array_stats  # only NUTS fits pay for this import

    if len(values) == 1:  # ArviZ wants two chains
        values = values[:, : values.shape[1] // 2 * 2].reshape(2, -1, values.shape[2])
    with np.errstate(all="ignore"):
        r_hat = array_stats.rhat(values, chain_axis=0, draw_axis=1, method="z_scale").max()
        size = array_stats.ess(values, chain_axis=0, draw_axis=1, method="bulk").min()
    return float(np.nan_to_num(r_hat, nan=np.inf)), float(np.nan_to_num(size))
