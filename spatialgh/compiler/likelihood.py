"""The log density of each row, and its derivatives in the row's linear predictors."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from spatialgh.compiler.form import LikelihoodForm
from spatialgh.compiler.layout import Layout
from spatialgh.compiler.predictors import Predictors
from spatialgh.distributions import POQ
from spatialgh.errors import InputError
from spatialgh.executables import cached_jit
from spatialgh.language.expressions import Number, known_values
from spatialgh.language.observed import Observed
from spatialgh.tables import Table

LARGEST_LOSS = 100.0  # of one row, beyond which a network's training counts it for less
BLOCK = 2048  # rows in each compiled call, so that all data of one form share their compiled code
STEP = 64  # rows that it takes at a time. It stops after the last real one, so a short table costs little.


def form_of(
    observed: Observed, layout: Layout, table: Table, name: str | None = None
) -> tuple[LikelihoodForm, Predictors]:
    predictors = Predictors.of(layout, observed.values(), table, name)
    return LikelihoodForm(observed.family, observed.names, predictors.trees), predictors


def coarsening(observed: Observed, table: Table) -> tuple[np.ndarray, ...]:
    """Return each row's rounding step, and its lower and upper censoring limits."""
    defaults = {"rounding": 0.0, "lower": -np.inf, "upper": np.inf}
    step, lower, upper = (known_values(observed.settings.get(n, Number(v)), table) for n, v in defaults.items())
    if np.any(step < 0) or np.any(lower >= upper):
        raise InputError("rounding cannot be negative, and lower must lie below upper.")
    return step, lower, upper


def recorded(observed: Observed, table: Table, y: np.ndarray) -> dict[str, np.ndarray]:
    """Return the values `y`, and for rounded or censored data the interval from `low` to `high` around each."""
    if not observed.coarse:
        return {"y": y}
    step, lower, upper = coarsening(observed, table)
    middle = np.clip(y, lower, upper)
    low, high = (np.where(y <= lower, -np.inf, middle - step / 2), np.where(y >= upper, np.inf, middle + step / 2))
    return {"y": y, "low": low, "high": high}


def as_recorded(observed: Observed, table: Table, y: np.ndarray) -> np.ndarray:
    """Round and censor true values as the data are."""
    step, lower, upper = coarsening(observed, table)
    return np.clip(np.where(step > 0, np.round(y / np.where(step > 0, step, 1)) * step, y), lower, upper)


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The likelihood of one observed column."""

    name: str
    table: Table
    form: LikelihoodForm
    predictors: Predictors
    record: dict[str, np.ndarray]
    weights: np.ndarray

    @classmethod
    def of(cls, name: str, observed: Observed, layout: Layout, table: Table) -> Likelihood:
        form, predictors = form_of(observed, layout, table, name)
        if predictors.outside.any():
            raise InputError(
                f"{name}: the mesh does not cover {table.name_rows(predictors.outside)}. "
                "Build it with sg.Mesh.around(data), and check its coords."
            )
        if (broken := predictors.broken).any():
            raise InputError(
                f"{name}: an expression in the columns {observed.columns()} is not finite in "
                f"{table.name_rows(broken)}. Look for the log of 0, a zero exposure or a division by 0."
            )
        weights = np.ones(len(table))
        if "weights" in observed.settings:
            weights = known_values(observed.settings["weights"], table)
            if (weights < 0).any():
                raise InputError(
                    f"{name}: {observed.settings['weights']!r} is negative in {table.name_rows(weights < 0)}."
                )
        record = recorded(observed, table, table.numbers(name))
        if predictors.outputs and form.family is POQ:  # a network may leave a few values beyond a bounded tail
            record["floor"] = np.full(len(table), -LARGEST_LOSS)
        return cls(name, table, form, predictors, record, weights)

    @property
    def quadratic(self) -> bool:
        """Whether the log density is quadratic in the latent vector, which makes Laplace's method exact."""
        latent = self.predictors.latent
        return not latent or (len(self.record) == 1 and self.form.is_normal_in(latent))

    def by_row(self, eta: np.ndarray) -> np.ndarray:
        """Return each row's weighted log density."""
        return self._in_blocks(0, eta)[0]

    def slope(self, eta: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the log likelihood and its (predictors, rows) gradient."""
        found = self._in_blocks(1, eta)
        return found[0].sum(), found[1:]

    def expansion(self, eta: np.ndarray) -> Derivatives:
        inner, count = self.predictors.inner, len(eta)
        if not self.predictors.latent:
            return Derivatives(*self.slope(eta), np.zeros((1, *eta.shape)), [0])
        # With one inner predictor and few rows, the third derivatives cost less than a second compilation.
        cheap = len(inner) == 1 and (eta.size < 20_000 or count <= 2)
        found = self._in_blocks(2, eta, np.zeros((1, 1, eta.shape[1])) if cheap else None)
        derivatives = found[1:].reshape(-1, *eta.shape)
        return Derivatives(found[0].sum(), derivatives[0], derivatives[1 : 1 + len(inner)], list(inner))

    def skewness(self, eta: np.ndarray, covariances: np.ndarray) -> np.ndarray:
        """Return the gradient, (predictors, rows), of -tr(covariances curvature) / 2."""
        if not self.predictors.latent:
            return np.zeros(eta.shape)
        return self._in_blocks(2, eta, covariances.transpose(1, 2, 0))[-len(eta) :] / 2

    @property
    def data(self) -> tuple[Any, ...]:
        return self.predictors.known, self.record, self.weights

    @cached_property
    def _blocks(self) -> list[tuple[np.ndarray, Any]]:
        """Each block's rows, and its number of steps and `data`. The last is filled up with copies of a row."""
        count, blocks = len(self.table), []
        for start in range(0, count, BLOCK):
            rows, steps = np.arange(start, start + BLOCK).clip(max=count - 1), -(-min(count - start, BLOCK) // STEP)
            data = jax.tree.map(partial(np.take, indices=rows, axis=-1), self.data)
            blocks.append((rows, jax.device_put((np.int32(steps), data))))
        return blocks

    def _in_blocks(self, order: int, eta: np.ndarray, covariances: np.ndarray | None = None) -> np.ndarray:
        """Return `_derivatives` of all rows."""
        function = partial(_in_steps, self.form, self.predictors.inner if order == 2 else (), order)
        parts = [
            function(*constants, eta.take(rows, -1), None if covariances is None else covariances.take(rows, -1))
            for rows, constants in self._blocks
        ]
        pairs = zip(map(np.asarray, parts), range(len(self.table), 0, -BLOCK), strict=True)
        return np.concatenate([part[:, :left] for part, left in pairs], axis=1)


class Derivatives(NamedTuple):
    """The log likelihood, its (predictors, rows) gradient, and the gradient's (K, predictors, rows) inner slopes."""

    value: float
    gradient: np.ndarray
    hessian: np.ndarray
    inner: list[int]

    @property
    def curvature(self) -> np.ndarray:
        """Minus the (rows, K, K) Hessian in the inner predictors."""
        return np.negative(self.hessian[:, self.inner].transpose(2, 0, 1), order="C")


@cached_jit(static_argnums=(0, 1, 2))
def _in_steps(form: LikelihoodForm, inner: tuple[int, ...], order: int, steps: Any, *arrays: Any) -> jax.Array:
    """Return the `_derivatives` of a block's first `steps` times STEP rows, and zeros for the rest."""
    derivatives = jax.jit(partial(_derivatives, form, inner, order))

    def rows(step: Any) -> Any:
        return jax.tree.map(lambda array: jax.lax.dynamic_slice_in_dim(array, step * STEP, STEP, -1), arrays)

    def fill(step: Any, results: jax.Array) -> jax.Array:
        return jax.lax.dynamic_update_slice_in_dim(results, derivatives(*rows(step)), step * STEP, 1)

    return jax.lax.fori_loop(0, steps, fill, jnp.zeros((len(derivatives.eval_shape(*rows(0))), BLOCK)))


def _derivatives(
    form: LikelihoodForm, inner: tuple[int, ...], order: int, data: Any, eta: Any, covariances: Any
) -> jax.Array:
    """Return a column for each row: its weighted log density, and up to this `order` its gradient and inner Hessian.

    With `covariances`, the third derivatives that are contracted with them come last.

    Rows are independent, so one tangent gives a column of every Hessian. The predictors are taken in a loop: mapped
    side by side, XLA repeats shared work and is six times slower.
    """
    known, record, weights = data

    def total(eta: jax.Array) -> tuple[jax.Array, jax.Array]:
        values = jnp.where(weights > 0, weights * form.log_densities(eta, known, record), 0)
        return values.sum(), values[None]

    def first(eta: jax.Array) -> jax.Array:
        gradient, values = jax.grad(total, has_aux=True)(eta)
        return jnp.concatenate([values, gradient])

    def column(unit: Any, covariance: Any) -> tuple[Any, ...]:
        def along(eta: jax.Array) -> tuple[Any, Any]:
            lower, slopes = jax.jvp(first, (eta,), (jnp.broadcast_to(unit[:, None], eta.shape),))
            return slopes[1:], lower

        if covariance is None:
            hessian, lower = along(eta)
            return hessian, eta[:0], lower
        rows = [covariance[inner.index(k)] if k in inner else jnp.zeros_like(row) for k, row in enumerate(eta)]
        return jax.jvp(along, (eta,), (jnp.stack(rows),), has_aux=True)

    if order < 2:
        return first(eta) if order else total(eta)[1]
    columns = np.eye(len(eta))[list(inner)], covariances
    hessian, third, lower = jax.lax.scan(lambda _, x: (None, column(*x)), None, columns, unroll=len(inner) == 1)[1]
    return jnp.concatenate([lower[0], *hessian, third.sum(0)])
