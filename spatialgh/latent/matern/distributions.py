"""Matern fields and transformed fields as distributions, for users' own NumPyro models."""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from numpyro.distributions import Distribution, constraints

from spatialgh.compiled import on_host
from spatialgh.distributions.interval import INTERVAL_FAMILIES, from_normal, has_intervals, normal_score
from spatialgh.distributions.support import jointly
from spatialgh.errors import InputError, listed
from spatialgh.latent.matern.chebyshev import ChebyshevSeries
from spatialgh.latent.matern.stationary import EXPONENTS, StationaryPrecision
from spatialgh.mesh import Mesh, uncovered
from spatialgh.sparse import Cholesky, Pattern, rules
from spatialgh.tables import Data, Table


@partial(jax.custom_jvp, nondiff_argnums=(0, 1, 2))
def _series(series: ChebyshevSeries, shape: tuple[int, ...], derivative: int, log_range: Array) -> Array:
    return on_host(lambda at: [series(at, derivative)], [shape], log_range)[0]


@_series.defjvp
def _series_jvp(series: ChebyshevSeries, shape: tuple[int, ...], derivative: int, primals: Any, tangents: Any) -> Any:
    value, slope = (_series(series, shape, derivative + more, *primals) for more in (0, 1))
    return value, slope * tangents[0]


class Places:
    """The rows of some data on a mesh."""

    def __init__(self, mesh: Mesh, data: Data) -> None:
        table = Table.of(data, mesh.coords)
        self.projector = mesh.projector(table)
        if (outside := uncovered(self.projector)).any():
            raise InputError(f"The mesh does not cover {table.name_rows(outside)}.")
        self.vertices, self.weights = self.projector.indices.reshape(-1, 3), self.projector.data.reshape(-1, 3)
        self.variances = StationaryPrecision.on(mesh).variances(self.projector)

    def interpolate(self, field: Array) -> Array:
        return (field[..., self.vertices] * self.weights).sum(-1)

    def sds(self, range_: Array) -> Array:
        """Return the sd at each row of a field whose sd is nominally 1."""
        return jnp.sqrt(_series(self.variances, (len(self.weights),), 0, jnp.log(range_)))


class MaternField(Distribution):
    """The values at a mesh's vertices of a Matern field of smoothness 1.

    Parameters
    ----------
    mesh
        The triangles that carry the field.
    range, sd
        The distance at which the correlation falls to 0.14, and the standard deviation. Each is one number.
    validate_args
        Whether NumPyro checks the parameters and the values.

    Examples
    --------
    >>> mesh = sg.Mesh([[0, 0], [1, 0], [1, 1], [0, 1]], [[0, 1, 2], [0, 2, 3]], coords=("x", "y"))
    >>> sg.MaternField(mesh, range=0.5).at(np.arange(4.0), {"x": [1.0], "y": [0.5]}).tolist()
    [1.5]
    """

    arg_constraints = {"range": constraints.positive, "sd": constraints.positive}
    reparametrized_params = ["range", "sd"]
    support = constraints.real_vector
    pytree_aux_fields = ("mesh",)

    def __init__(self, mesh: Mesh, range: ArrayLike, sd: ArrayLike = 1.0, *, validate_args: bool | None = None) -> None:
        if jnp.ndim(range) or jnp.ndim(sd):
            raise InputError("A field's range and sd are single numbers. Use jax.vmap for several.")
        self.mesh, self.range, self.sd = mesh, jnp.asarray(range, float), jnp.asarray(sd, float)
        super().__init__(event_shape=(len(mesh),), validate_args=validate_args)

    @property
    def _precision(self) -> StationaryPrecision:
        return StationaryPrecision.on(self.mesh)

    @property
    def _noise_sds(self) -> Array:
        return self.sd * self._precision.noise_sds(self.range)

    @property
    def _log_determinant(self) -> Array:
        unit = _series(self._precision.log_determinant, (), 0, jnp.log(self.range))
        return unit - 2 * len(self.mesh) * jnp.log(self.sd)

    def _square(self, x: Array) -> Array:
        """Return x' Q x."""
        noise = rules.multiply(self._precision.operator.cholesky.pattern, self._precision.root(self.range), x)
        return ((noise / self._noise_sds) ** 2).sum(-1)

    def log_prob(self, value: ArrayLike) -> Array:
        square = self._square(jnp.asarray(value, float))
        return (self._log_determinant - square - len(self.mesh) * math.log(2 * math.pi)) / 2

    def from_noise(self, noise: ArrayLike) -> Array:
        """Return the field in its non-centred form, as a linear function of independent noise.

        Parameters
        ----------
        noise
            A standard normal value for each vertex, along the last axis.
        """
        return rules.solve(self._precision.operator.cholesky, self._precision.root(self.range), self._noise_sds * noise)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        return self.from_noise(jax.random.normal(key, (*sample_shape, *self.event_shape)))

    @property
    def mean(self) -> Array:
        return jnp.zeros(self.event_shape)

    def at(self, value: ArrayLike, data: Data) -> Array:
        """Interpolate the field to some places.

        Parameters
        ----------
        value
            The field's values at the vertices, along the last axis.
        data
            A DataFrame or Dataset with the mesh's coordinates.
        """
        return Places(self.mesh, data).interpolate(jnp.asarray(value))

    def normal_scores(self, value: ArrayLike, data: Data) -> Array:
        """Interpolate the field, and scale it to a variance of exactly 1, ready for a marginal's `from_normal`.

        Parameters
        ----------
        value
            The field's values at the vertices, along the last axis.
        data
            A DataFrame or Dataset with the mesh's coordinates.
        """
        places = Places(self.mesh, data)
        return places.interpolate(jnp.asarray(value)) / (self.sd * places.sds(self.range))


class ObservedField(Places):
    """What the posterior precision of a field is made from, given that it is seen at some places."""

    def __init__(self, mesh: Mesh, data: Data) -> None:
        super().__init__(mesh, data)
        stencil, powers = StationaryPrecision.on(mesh).powers
        pattern = Pattern.of(stencil.matrix())
        self.mesh, self.cholesky = mesh, Cholesky(pattern)
        self.powers = powers[:, stencil.rows <= stencil.columns]
        self.pairs = pattern.find(self.vertices[:, :, None], self.vertices[:, None])
        self.products = self.weights[:, :, None] * self.weights[:, None] / pattern.multiplicity[self.pairs]


class TransformedField(Distribution):
    """Values at the rows of `data` with these marginals, whose normal scores are a Matern field plus a nugget.

    `log_prob` is exact: the field is integrated out, by one sparse factor.

    Parameters
    ----------
    marginal
        A TukeyGH, POQ, Normal, LogNormal, Logistic, Exponential or Weibull distribution, with single parameters
        or one for each row.
    mesh
        The triangles that carry the field.
    data
        A DataFrame or Dataset with the mesh's coordinates.
    range
        The field's range.
    nugget
        The share of the scores' variance that is independent between rows, above 0.
    validate_args
        Whether NumPyro checks the parameters and the values.

    Examples
    --------
    >>> mesh = sg.Mesh([[0, 0], [1, 0], [1, 1], [0, 1]], [[0, 1, 2], [0, 2, 3]], coords=("x", "y"))
    >>> places = {"x": [0.2, 0.7, 0.9], "y": [0.1, 0.5, 0.3]}
    >>> sg.TransformedField(sg.TukeyGH(g=0.3), mesh, places, range=0.5, nugget=0.2).event_shape
    (3,)
    """

    arg_constraints = {"range": constraints.positive, "nugget": constraints.unit_interval}
    reparametrized_params = list(arg_constraints)
    pytree_data_fields = ("marginal", "range", "nugget")
    pytree_aux_fields = ("places",)

    def __init__(
        self,
        marginal: Distribution,
        mesh: Mesh,
        data: Data,
        range: ArrayLike,
        nugget: ArrayLike,
        *,
        validate_args: bool | None = None,
    ) -> None:
        if not has_intervals(type(marginal)):
            raise InputError(f"A transformed field's marginal is one of {listed(INTERVAL_FAMILIES, 9)}.")
        self.marginal, self.places = marginal, ObservedField(mesh, data)
        self.range, self.nugget = jnp.asarray(range, float), jnp.asarray(nugget, float)
        super().__init__(event_shape=(len(self.places.weights),), validate_args=validate_args)

    @constraints.dependent_property(is_discrete=False, event_dim=1)
    def support(self) -> constraints.Constraint:
        return jointly(self.marginal.support, 1)

    @property
    def _field(self) -> MaternField:
        return MaternField(self.places.mesh, self.range, validate_args=False)

    def log_prob(self, value: ArrayLike) -> Array:
        places, field, (z, log_slopes) = self.places, self._field, normal_score(self.marginal, value)
        possible, z = jnp.isfinite(z).all(-1), jnp.where(jnp.isfinite(z), z, 0)
        gain = jnp.sqrt(1 - self.nugget) / places.sds(self.range)
        prior = self.range**EXPONENTS @ places.powers
        precision = prior.at[places.pairs].add(places.products * (gain**2 / self.nugget)[:, None, None])
        weighted = (z * gain / self.nugget)[..., None] * places.weights
        right = jnp.zeros((*z.shape[:-1], len(places.mesh))).at[..., places.vertices].add(weighted)
        mode = rules.solve(places.cholesky, precision, right)
        square = ((z - gain * places.interpolate(mode)) ** 2).sum(-1) / self.nugget + field._square(mode)
        determinants = field._log_determinant - rules.log_determinant(places.cholesky, precision)
        total = (determinants - square - z.shape[-1] * jnp.log(2 * np.pi * self.nugget)) / 2 + log_slopes.sum(-1)
        return jnp.where(possible, total, -jnp.inf)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        smooth, rough = jax.random.split(key)
        field = self.places.interpolate(self._field.sample(smooth, sample_shape)) / self.places.sds(self.range)
        noise = jax.random.normal(rough, field.shape)
        return from_normal(self.marginal, jnp.sqrt(1 - self.nugget) * field + jnp.sqrt(self.nugget) * noise)
