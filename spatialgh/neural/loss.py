"""The loss of a network that gives a family's parameters, made safe for minibatch training."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from numpyro.distributions import Distribution

from spatialgh.compiler.likelihood import LARGEST_LOSS
from spatialgh.errors import InputError
from spatialgh.language.families import family_class, parameter_names, usual_link

LARGEST_SLOPE = 1e6


def network_loss(family: type[Distribution], outputs: ArrayLike, y: ArrayLike) -> jax.Array:
    """Return the mean of minus the log density, with its constants. It is a plain JAX function for your own networks.

    Beyond 100 a row's loss grows by its logarithm, and neither the loss nor its gradient is ever NaN.

    Parameters
    ----------
    family
        A NumPyro distribution class, such as `sg.TukeyGH`.
    outputs
        The family's parameters on their link scales, along a last axis and with the location first. For `sg.TukeyGH`
        they are loc, the log of the scale, g, and h before a softplus.
    y
        The observed values, with the shape of the other axes.

    Examples
    --------
    >>> round(float(sg.network_loss(dist.Normal, np.zeros((1, 2)), np.array([1.0]))), 3)
    1.419
    """
    family, outputs = family_class(family, ()), jnp.asarray(outputs, float)
    names = parameter_names(family)
    if outputs.shape != (*jnp.shape(y), len(names)):
        raise InputError(f"For y of shape {jnp.shape(y)}, outputs need one more axis for {names}, not {outputs.shape}.")
    columns = zip(names, jnp.moveaxis(guarded(outputs), -1, 0), strict=True)
    parameters = {name: usual_link(family, name).value(raw) for name, raw in columns}
    return tempered(-family(**parameters, validate_args=False).log_prob(y)).mean()


def tempered(losses: Any) -> jax.Array:
    """Flatten large losses, so that one wild value, or one that has no density, cannot take over a batch."""
    losses = jnp.where(jnp.isfinite(losses), losses, 100 * LARGEST_LOSS)
    return jnp.minimum(losses, LARGEST_LOSS) + LARGEST_LOSS * jnp.log(jnp.maximum(losses, LARGEST_LOSS) / LARGEST_LOSS)


@jax.custom_vjp
def guarded(values: Any) -> Any:
    """Return the values themselves, with a gradient that is bounded, and 0 where it does not exist."""
    return values


def _bounded(_: None, slopes: Any) -> tuple[Any]:
    return (jax.tree.map(lambda slope: jnp.clip(jnp.nan_to_num(slope), -LARGEST_SLOPE, LARGEST_SLOPE), slopes),)


guarded.defvjp(lambda values: (values, None), _bounded)
