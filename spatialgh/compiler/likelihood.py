"""The log density of each row, and its derivatives in the row's linear predictors."""

from collections.abc import Callable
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
SHORT_BLOCK, LONG_BLOCK = 512, 2048  # of rows, which share their compiled code with all data of that form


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
        return self.weights * self._in_blocks(partial(_by_row, self.form), eta)[0]

    def expansion(self, eta: np.ndarray) -> Derivatives:
        inner = self.predictors.inner
        if not self.predictors.latent:
            value, gradient = self._in_blocks(partial(_value_and_gradient, self.form), eta)
            return Derivatives(value, gradient, np.zeros((1, *eta.shape)), [0])
        # With one inner predictor and few rows, the third derivatives cost less than a second compilation.
        cheap = len(inner) == 1 and (eta.size < 20_000 or len(eta) <= 2)
        covariances = np.zeros((1, 1, eta.shape[1])) if cheap else None
        derivatives = partial(_derivatives, self.form, inner)
        value, gradient, hessian = self._in_blocks(lambda *block: derivatives(*block)[:3], eta, covariances)
        return Derivatives(value, gradient, hessian, list(inner))

    def skewness(self, eta: np.ndarray, covariances: np.ndarray) -> np.ndarray:
        """Return the gradient, (predictors, rows), of -tr(covariances curvature) / 2."""
        if not self.predictors.latent:
            return np.zeros(eta.shape)
        derivatives = partial(_derivatives, self.form, self.predictors.inner)
        return (
            self._in_blocks(lambda *block: derivatives(*block)[3:], eta, covariances.transpose(1, 2, 0))[0].sum(0) / 2
        )

    @property
    def data(self) -> tuple[Any, ...]:
        return self.predictors.known, self.record, self.weights

    @cached_property
    def _blocks(self) -> list[tuple[np.ndarray, Any]]:
        """Each block's rows and its `data`. The last is filled up with copies of a row, which have no weight."""
        count, blocks = len(self.table), []
        size = SHORT_BLOCK if -count % LONG_BLOCK > count / 3 else LONG_BLOCK
        for wanted in np.arange(-(-count // size) * size).reshape(-1, size):
            rows = np.minimum(wanted, count - 1)
            known, record, weights = jax.tree.map(partial(np.take, indices=rows, axis=-1), self.data)
            blocks.append((rows, jax.device_put((known, record, weights * (wanted < count)))))
        return blocks

    def _in_blocks(self, function: Callable[..., Any], *arrays: Any) -> list[Any]:
        """Call `function(*arrays, *data)` on each block. Of its results, numbers are summed and arrays joined."""
        parts = [
            function(*(array if array is None else array.take(rows, axis=-1) for array in arrays), *data)
            for rows, data in self._blocks
        ]
        return [
            np.concatenate(pieces, axis=-1)[..., : len(self.table)] if pieces[0].ndim else sum(map(float, pieces))
            for pieces in zip(*parts, strict=True)
        ]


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


def log_likelihood(form: LikelihoodForm, eta: Any, known: Any, record: Any, weights: Any) -> jax.Array:
    return jnp.where(weights > 0, weights * form.log_densities(eta, known, record), 0).sum()


@cached_jit(static_argnums=0)
def _by_row(form: LikelihoodForm, eta: Any, known: Any, record: Any, _: Any) -> tuple[jax.Array]:
    return (form.log_densities(eta, known, record),)


@cached_jit(static_argnums=0)
def _value_and_gradient(form: LikelihoodForm, eta: Any, *data: Any) -> tuple[jax.Array, jax.Array]:
    return jax.value_and_grad(log_likelihood, 1)(form, eta, *data)


def row_derivatives(
    form: LikelihoodForm, inner: tuple[int, ...], eta: Any, covariances: Any, known: Any, record: Any, weights: Any
) -> tuple[Any, ...]:
    """Differentiate each row's log density. Rows are independent, so one tangent gives a column of every Hessian.

    The predictors are taken in a loop: mapped side by side, XLA repeats shared work and is six times slower.
    """

    @jax.value_and_grad
    def total(eta: jax.Array) -> jax.Array:
        return log_likelihood(form, eta, known, record, weights)

    def column(arguments: tuple[Any, Any]) -> tuple[Any, ...]:
        unit, covariance = arguments

        def along(eta: jax.Array) -> tuple[Any, Any]:
            first, (_, hessian) = jax.jvp(total, (eta,), (jnp.broadcast_to(unit[:, None], eta.shape),))
            return hessian, first

        if covariance is None:
            hessian, first = along(eta)
            return *first, hessian, None
        rows = [covariance[inner.index(k)] if k in inner else jnp.zeros_like(row) for k, row in enumerate(eta)]
        hessian, third, first = jax.jvp(along, (eta,), (jnp.stack(rows),), has_aux=True)
        return *first, hessian, third

    columns = np.eye(len(eta))[list(inner)], covariances
    values, gradients, hessian, third = jax.lax.scan(
        lambda _, x: (None, column(x)), None, columns, unroll=len(inner) == 1
    )[1]
    return values[0], gradients[0], hessian, third


_derivatives = cached_jit(static_argnums=(0, 1))(row_derivatives)
