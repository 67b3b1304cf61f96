"""The log density of each row, and its derivatives in the row's linear predictors."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from spatialgh.compiled import jit
from spatialgh.distributions.interval import log_prob_between
from spatialgh.errors import InputError
from spatialgh.tables import Table
from spatialgh.terms.expressions import Number
from spatialgh.terms.layout import Layout
from spatialgh.terms.observed import Observed
from spatialgh.terms.predictors import Predictors, Tree, evaluate, known_values, leaves_of


@dataclass(frozen=True)
class Form:
    """A likelihood without its numbers. Models of one form share their compiled code."""

    family: type[dist.Distribution]
    names: tuple[str, ...]
    trees: tuple[Tree, ...]

    @classmethod
    def of(cls, observed: Observed, layout: Layout, table: Table) -> tuple["Form", Predictors]:
        predictors = Predictors.of(layout, observed.values(), table)
        return cls(observed.family, tuple(observed.parameters), predictors.trees), predictors

    @property
    def normal_location(self) -> int | None:
        """The leaf that is a normal distribution's mean and nothing else, if there is one."""
        if self.family is not dist.Normal or self.trees[0][0] != "leaf":
            return None
        return None if self.trees[0][1] in leaves_of(self.trees[1]) else self.trees[0][1]

    def distribution(self, leaves: Any, known: Any) -> dist.Distribution:
        parameters = {name: evaluate(tree, leaves, known) for name, tree in zip(self.names, self.trees, strict=True)}
        for name, value in parameters.items():
            if self.family.arg_constraints[name].is_discrete:
                parameters[name] = jnp.asarray(value).astype(int)
        return self.family(**parameters, validate_args=False)


def coarsening(observed: Observed, table: Table) -> tuple[np.ndarray, ...]:
    """Each row's rounding step, and its lower and upper censoring limits."""
    defaults = {"rounding": 0.0, "lower": -np.inf, "upper": np.inf}
    step, lower, upper = (known_values(observed.settings.get(n, Number(v)), table) for n, v in defaults.items())
    if np.any(step < 0) or np.any(lower >= upper):
        raise InputError("rounding cannot be negative, and lower must lie below upper.")
    return step, lower, upper


def recorded(observed: Observed, table: Table, y: np.ndarray) -> dict[str, np.ndarray]:
    """The values `y`, and for rounded or censored data the interval from `low` to `high` that each stands for."""
    if not observed.coarse:
        return {"y": y}
    step, lower, upper = coarsening(observed, table)
    middle = np.clip(y, lower, upper)
    low, high = (np.where(y <= lower, -np.inf, middle - step / 2), np.where(y >= upper, np.inf, middle + step / 2))
    return {"y": y, "low": low, "high": high}


def as_recorded(observed: Observed, table: Table, y: np.ndarray) -> np.ndarray:
    """True values, rounded and censored."""
    step, lower, upper = coarsening(observed, table)
    return np.clip(np.where(step > 0, np.round(y / np.where(step > 0, step, 1)) * step, y), lower, upper)


def log_density(distribution: dist.Distribution, record: dict[str, Any]) -> jax.Array:
    """The log density of an exact value, or the log probability of an interval."""
    if "low" not in record:
        return distribution.log_prob(record["y"])
    exact = record["low"] == record["high"]
    # Each branch is given a harmless argument where the other counts, which keeps NaN out of derivatives.
    point = distribution.log_prob(jnp.where(exact, record["y"], jax.lax.stop_gradient(distribution.icdf(0.5))))
    low, high = jnp.where(exact, -jnp.inf, record["low"]), jnp.where(exact, jnp.inf, record["high"])
    return jnp.where(exact, point, log_prob_between(distribution, low, high))


@dataclass(frozen=True, eq=False)
class Likelihood:
    """One observed column."""

    name: str
    table: Table
    form: Form
    predictors: Predictors
    record: dict[str, np.ndarray]
    weights: np.ndarray

    @classmethod
    def of(cls, name: str, observed: Observed, layout: Layout, table: Table) -> "Likelihood":
        form, predictors = Form.of(observed, layout, table)
        if predictors.outside.any():
            raise InputError(
                f"{name}: the mesh does not cover {table.name_rows(predictors.outside)}. "
                "Build it with sg.Mesh.around(data), and check its coords."
            )
        broken: Any = ~np.isfinite([*(m.sum(1) for m in predictors.matrices), *predictors.known]).all(0)
        if broken.any():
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
        return cls(name, table, form, predictors, recorded(observed, table, table.numbers(name)), weights)

    @property
    def quadratic(self) -> bool:
        """Whether the log density is quadratic in the latent vector, which makes Laplace's method exact."""
        return "low" not in self.record and self.predictors.inner == (self.form.normal_location,)

    def expansion(self, leaves: np.ndarray) -> "Derivatives":
        inner = self.predictors.inner
        # With one inner leaf the third derivatives cost less than a second compilation.
        covariances = np.zeros((1, 1, leaves.shape[1])) if len(inner) == 1 else None
        value, gradient, hessian, _ = _derivatives(self.form, inner, leaves, covariances, *self._data)
        return Derivatives(float(value), np.asarray(gradient), np.asarray(hessian), list(inner))

    def skewness(self, leaves: np.ndarray, covariances: np.ndarray) -> np.ndarray:
        """The gradient, (leaves, rows), of -tr(covariances curvature) / 2."""
        inner, by_leaf = self.predictors.inner, np.ascontiguousarray(covariances.transpose(1, 2, 0))
        return np.asarray(_derivatives(self.form, inner, leaves, by_leaf, *self._data)[3]).sum(0) / 2

    @property
    def _data(self) -> tuple[Any, ...]:
        return self.predictors.known, self.record, self.weights


class Derivatives(NamedTuple):
    """The log likelihood, its (leaves, rows) gradient, and the gradient's (K, leaves, rows) inner slopes."""

    value: float
    gradient: np.ndarray
    hessian: np.ndarray
    inner: list[int]

    @property
    def curvature(self) -> np.ndarray:
        """(rows, K, K): minus the Hessian in the inner leaves."""
        return np.negative(self.hessian[:, self.inner].transpose(2, 0, 1), order="C")


@jit(0, 1)
def _derivatives(
    form: Form, inner: tuple[int, ...], leaves: Any, covariances: Any, known: Any, record: Any, weights: Any
) -> tuple[Any, ...]:
    """Rows are independent, so a tangent of ones in one leaf gives that leaf's column of every row's Hessian.

    The leaves are taken in a loop: mapped side by side, XLA repeats shared work and is six times slower.
    """

    @jax.value_and_grad
    def total(leaves: jax.Array) -> jax.Array:
        return (weights * log_density(form.distribution(leaves, known), record)).sum()

    def column(arguments: tuple[Any, Any]) -> tuple[Any, ...]:
        unit, covariance = arguments

        def along(leaves: jax.Array) -> tuple[Any, Any]:
            first, (_, hessian) = jax.jvp(total, (leaves,), (jnp.broadcast_to(unit[:, None], leaves.shape),))
            return hessian, first

        if covariance is None:
            hessian, first = along(leaves)
            return *first, hessian, None
        rows = [covariance[inner.index(k)] if k in inner else jnp.zeros_like(row) for k, row in enumerate(leaves)]
        hessian, third, first = jax.jvp(along, (leaves,), (jnp.stack(rows),), has_aux=True)
        return *first, hessian, third

    columns = np.eye(len(leaves))[list(inner)], covariances
    values, gradients, hessian, third = jax.lax.scan(
        lambda _, x: (None, column(x)), None, columns, unroll=len(inner) == 1
    )[1]
    return values[0], gradients[0], hessian, third
