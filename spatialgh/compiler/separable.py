"""Whether a field in space and time is solved for by its Kronecker structure, and in which way.

The choice is by cost, in microseconds for one evaluation of the marginal posterior. The costs are formulas and not
measured times, so that the same model and data always get the same choice.
"""

import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from spatialgh.compiler.layout import Layout
from spatialgh.compiler.likelihood import Likelihood
from spatialgh.latent.blocks import Block
from spatialgh.latent.matern.placed import PlacedMatern
from spatialgh.sparse.blas import one_thread
from spatialgh.sparse.separable.blockwise import BlockwiseFactor
from spatialgh.sparse.separable.gaps import Probing, modal_factor, shortfalls
from spatialgh.sparse.separable.prior import FieldFactor, SeparablePrior

FLOP = 4e-5  # in a large matrix product
MOST_DENSE = 100_000_000  # values in one array
MOST_PLACES = 5_000
LANCZOS_STEPS = 10  # Values that are missing at random need fewer, and long runs between precise ones more.


@dataclass(frozen=True, eq=False)
class Separable:
    """The placed `field` of the term `key`, which is solved for in its spatial modes or else time after time.

    `gaps` counts the values whose weight the modes would overstate.
    """

    key: str
    field: PlacedMatern
    modal: bool
    cost: float
    gaps: int = 0

    @property
    def probed(self) -> bool:
        """Whether variances and the log-determinant are estimates."""
        return self.gaps > Probing().probes

    @one_thread()
    def factor(self, prior: SeparablePrior, weights: np.ndarray, probing: Probing) -> FieldFactor:
        return modal_factor(prior, weights, self._ranks, probing) if self.modal else BlockwiseFactor(prior, weights)

    @cached_property
    def _ranks(self) -> np.ndarray:
        return np.append(np.argsort(KDTree(self.field.points, leafsize=1).indices), 0)


def could_be_separable(layout: Layout, key: str, places: int) -> bool:
    """Say whether a field has copies that at most their neighbours depend on, and little else beside it."""
    block = layout.blocks[key]
    copies = math.prod(factor.size for factor in block.factors[:-1])
    others = layout.size - block.size
    if copies < 2 or layout.reshaping or places > MOST_PLACES or others * (others + copies * places) > MOST_DENSE / 3:
        return False
    rows, columns = block.kronecker_stencil(block.factors[:-1])
    return bool(np.abs(rows - columns).max() <= 1)


def cheapest_separable(
    layout: Layout, likelihoods: Sequence[Likelihood], links: Sequence[sparse.sparray]
) -> Separable | None:
    """Return the cheapest way to use a field's structure, unless the sparse factor is cheaper still.

    `links` are further pairs of values whose covariances are wanted. These ways give none between two times.
    """
    ways = (way for key in layout.placed for way in _ways(layout, likelihoods, key))
    ways = (way for way in ways if not any(_joins_times(link, layout, way.key) for link in links))
    return min(ways, key=lambda way: way.cost, default=None)


def _ways(layout: Layout, likelihoods: Sequence[Likelihood], key: str) -> Iterator[Separable]:
    block, field = layout.blocks[key], layout.placed[key]
    if not could_be_separable(layout, key, field.size) or not all(_takes_one_value(p, key) for p in likelihoods):
        return
    places, times, vectors = field.size, block.size // field.size, layout.size - block.size + 2
    quadratic, border = all(part.quadratic for part in likelihoods), block.size * vectors * (0.1 + 4 * vectors * FLOP)
    # Other likelihoods take about three factors for each inverse.
    passes, rotation = 1 if quadratic else 2, 2 * times * places**2 * FLOP
    ways = []
    if times * places**2 <= MOST_DENSE:
        cost = times * (90 + 12 * places**3 * FLOP + 0.02 * places**2) + 6 * vectors * rotation + border
        ways.append(Separable(key, field, False, passes * cost))
    if quadratic:
        gaps = int(np.count_nonzero(shortfalls(_weights(layout, likelihoods, key).reshape(times, places))[2]))
        probes = min(gaps, Probing().probes)
        cost = 8 * places**3 * FLOP + 0.2 * places**2 + 25 * times + 4 * (vectors + probes) * rotation + border
        step = 3 * (20 * times + 0.001 * gaps * places) + (vectors + probes) * (
            4 * gaps * places * FLOP + block.size / 100
        )
        ways.append(Separable(key, field, True, cost + bool(gaps) * LANCZOS_STEPS * step, gaps))
    yield from (way for way in ways if way.cost < passes * _sparse_cost(block))


def _sparse_cost(block: Block) -> float:
    places, times = block.factors[-1].size, block.size // block.factors[-1].size
    if all(factor.independent for factor in block.factors[:-1]):
        return block.size * min(places / 20, 8)
    return block.size * (0.12 * min(places, 120) + 5 * places * min(places, 30 * times) * FLOP)


def _takes_one_value(likelihood: Likelihood, key: str) -> bool:
    """Say whether no row sees more than one of a field's values."""
    predictors = likelihood.predictors
    seen = [abs(predictors.matrices[k][:, predictors.layout.slices[key]]) for k in predictors.inner]
    return not seen or bool(np.diff(reduce(operator.add, seen).indptr).max() <= 1)


def _joins_times(link: sparse.sparray, layout: Layout, key: str) -> bool:
    rows, columns = sparse.csr_array(link)[layout.slices[key], layout.slices[key]].tocoo().coords
    return not np.array_equal(rows // layout.placed[key].size, columns // layout.placed[key].size)


def _weights(layout: Layout, likelihoods: Sequence[Likelihood], key: str) -> np.ndarray:
    """Return what the rows add to the field's diagonal, a little off the start so that every slope counts."""
    (latent, outer), total = layout.start(), np.zeros(layout.blocks[key].size)
    outer = outer + 1e-3 * np.sqrt(np.arange(len(outer)) + 1)
    for part in (part for part in likelihoods if part.predictors.latent):
        curvature = np.nan_to_num(part.expansion(part.predictors.linear_predictors(latent, outer)).curvature)
        designs = [part.predictors.matrices[k][:, layout.slices[key]] for k in part.predictors.inner]
        total += sum(curvature[:, k, m] @ (a * b) for k, a in enumerate(designs) for m, b in enumerate(designs))
    return total
