"""What inference needs of a latent model, all derived from its precision matrix Q.

The prior of a term is the Kronecker product of one to three such factors: its replicates, its time and itself.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse

from spatialgh.errors import InputError
from spatialgh.language.immutable import Immutable
from spatialgh.language.priors import OuterParameter, Parameter
from spatialgh.sparse import Cholesky, Design, Factor, Pattern
from spatialgh.sparse.products import Stencil
from spatialgh.tables import Table

if TYPE_CHECKING:
    from spatialgh.latent.matern.model import MaternModel

STEP = 1e-5  # of a central difference, on a parameter's link scale
CACHED_COVARIANCES = 50_000_000  # values, over all of one factor's parameter values


class Precision(NamedTuple):
    """The entries of Q on a factor's stencil, and log|Q|.

    `gradient(cotangent, weight)` is that of cotangent . entries + weight log|Q| in the parameters' values.
    """

    entries: np.ndarray
    log_determinant: float
    gradient: Callable[[np.ndarray, float], Any] = lambda cotangent, weight: []


class KroneckerFactor(Immutable):
    """The numerical methods behind `LatentModel`. A built-in model overrides those that it has a closed form for."""

    closed_form: ClassVar[bool] = False  # whether it needs neither numerical derivatives nor checks
    independent: ClassVar[bool] = False  # whether each row takes one of its values, which are independent
    unit_variance: ClassVar[bool] = False  # whether its variance at every row is 1
    heavy_tailed: ClassVar[bool] = False  # whether it stands for a scale mixture, which `reweighted` updates

    if TYPE_CHECKING:  # `LatentModel` defines these

        @property
        def parameters(self) -> tuple[Parameter, ...]: ...

        @property
        def size(self) -> int: ...

        def precision(self, *values: float) -> Any: ...

        def design(self, table: Table) -> Any: ...

    @property
    def value_names(self) -> Sequence[str]:
        """The names of its values, if `summary` should list them."""
        return ()

    @property
    def mesh_field(self) -> MaternModel | None:
        """The factor itself, if it is a field on a mesh, which a fit may refine and check."""
        return None

    def reweighted(self, squares: np.ndarray) -> tuple[Self, float]:
        """Update a heavy-tailed prior from the values' posterior mean squares, and say how far it moved, in logs."""
        return self, 0.0

    def mixing_scales(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw the (size, count) factors that turn draws with this precision into those of a heavy-tailed prior."""
        return np.ones((self.size, count))

    def starts(self, shift: float = 0.0) -> list[float]:
        """Return the parameters' starting values, or values that lie `shift` from them on their link scales."""
        pairs = enumerate(self.parameters, 1)
        return [p.link.value(p.start + shift / k) if isinstance(p, OuterParameter) else p for k, p in pairs]

    def checked_design(self, table: Table) -> sparse.csr_array:
        design = sparse.csr_array(self.design(table), dtype=float)
        if design.shape != (wanted := (len(table), self.size)):
            raise InputError(f"The design of {type(self).__name__} has the shape {design.shape}, not {wanted}.")
        return design

    @cached_property
    def stencil(self) -> Stencil:
        """The entries of Q that may be non-zero. Two sets of values show them, since one may cancel an entry."""
        first, second = (abs(sparse.csr_array(self.precision(*self.starts(shift)))) for shift in (0.0, 0.37))
        return Stencil.of(sparse.csr_array(first + second + (first + second).T + sparse.eye_array(self.size)))

    def entries(self, values: Sequence[float]) -> np.ndarray:
        """Return the entries of Q on the stencil, at these values of the parameters."""
        matrix = sparse.csr_array(self.precision(*values), dtype=float)
        entries = matrix[self.stencil.rows, self.stencil.columns]
        if np.count_nonzero(entries) < matrix.count_nonzero():
            raise InputError(f"The non-zero entries of {type(self).__name__}'s precision move with its parameters.")
        return entries

    def multiply(self, values: Sequence[float], x: np.ndarray) -> np.ndarray:
        """Return Q x, for (size, m) values x."""
        return self.precision(*values) @ x

    @cached_property
    def cholesky(self) -> Cholesky:
        return Cholesky(Pattern.of(self.stencil.matrix()))

    def factorised(self, entries: np.ndarray) -> Factor:
        return self.cholesky.factor(entries[self.stencil.rows <= self.stencil.columns])

    def evaluate(self, values: Sequence[float]) -> Precision:
        """Return Q at these values of the parameters, with its log-determinant and their gradient."""
        if not self.parameters:
            return self._constant
        factor = self.factorised(entries := self.entries(values))

        def gradient(cotangent: np.ndarray, weight: float) -> list[float]:
            inverse = factor.selected_inverse()[self.cholesky.pattern.find(self.stencil.rows, self.stencil.columns)]
            return [(cotangent + weight * inverse) @ self._slopes(values, k) for k in range(len(values))]

        return Precision(entries, factor.log_determinant, gradient)

    @cached_property
    def _constant(self) -> Precision:
        return Precision(entries := self.entries(()), self.factorised(entries).log_determinant)

    def _slopes(self, values: Sequence[float], index: int) -> np.ndarray:
        """Differentiate the entries in one parameter. A step on its link scale cannot leave its domain."""
        if isinstance(parameter := self.parameters[index], OuterParameter):
            raw = parameter.link.raw(values[index])
            ends = parameter.link.value(raw + np.array([-STEP, STEP])).tolist()
            if ends[0] != ends[1]:
                low, high = (self.entries([*values[:index], end, *values[index + 1 :]]) for end in ends)
                return (high - low) / (ends[1] - ends[0])
        return np.zeros(len(self.stencil.columns))

    def variances(self, design: sparse.csr_array) -> Callable[[Sequence[float]], np.ndarray]:
        """Return the function from the parameters' values to a' Q^-1 a, for each row a of a design."""
        rows = Design([design])
        if (placed := rows.on(self.cholesky.pattern)).complete:
            return lambda values: placed.covariances(self._covariances(tuple(values))).ravel()
        wider = Cholesky(Pattern.of(self.stencil.matrix(), rows.links()))
        placed = rows.on(wider.pattern)

        def at(values: Sequence[float]) -> np.ndarray:
            factor = wider.factor(wider.pattern.values(self.precision(*values)))
            return placed.covariances(factor.selected_inverse()).ravel()

        return at

    @cached_property
    def _covariances(self) -> Callable[[tuple[float, ...]], np.ndarray]:
        """The function from the parameters' values to Q^-1 on the pattern of `cholesky`.

        It remembers its results, since a prediction asks for the same draws again with each chunk of its rows.
        """
        remembered = lru_cache(CACHED_COVARIANCES // len(self.cholesky.pattern.keys))
        return remembered(lambda values: self.factorised(self.entries(values)).selected_inverse())
