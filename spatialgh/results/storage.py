"""A model's fit as a stored value: the resolved model, its posterior in natural units, and a few predictions.

Inference works on raw numbers, which the resolved model's links, shifts and scales turn into natural ones. Only the
covariance of the outer parameters is stored on their links, since it has no exact counterpart.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from spatialgh.compiler.layout import Layout
from spatialgh.compiler.likelihood import Likelihood
from spatialgh.compiler.precision import times_precision
from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.inference.mcmc.sample import SampledPosterior
from spatialgh.inference.mixture import MixturePosterior
from spatialgh.inference.posterior import GaussianPosterior
from spatialgh.language.effects import ResolvedEffects
from spatialgh.language.priors import log_prior
from spatialgh.storage.verification import Predictions

CHECKED_ROWS = 5
# The names in a file, and the attributes of GaussianPosterior that they hold.
OUTER = {"mode": "outer_mode", "centre": "outer_mean", "points": "points"}
LATENT = {"modes": "modes", "means": "means"}
UNCONVERTED = {"covariance_on_links": "outer_covariance", "widened_on_links": "widened", "log_density": "log_density"}
UNCONVERTED |= {"outer_held": "outer_held", "latent_method": "latent_method", "site_precisions": "sites"}
UNCONVERTED |= {"laplace_error": "laplace_error"}
MIXTURE = ("weights", "evaluated", "effective", "log_evidence")


def posterior_state(posterior: GaussianPosterior) -> dict[str, Any]:
    layout = posterior.resolved.layout
    state: dict[str, Any] = {"parameters": [parameter.name for parameter in layout.outer]}
    state |= {name: _natural_outer(layout, getattr(posterior, field)) for name, field in OUTER.items()}
    state |= {name: _natural_latent(layout, getattr(posterior, field)) for name, field in LATENT.items()}
    if isinstance(posterior, MixturePosterior):
        state["mixture"] = {name: getattr(posterior, name) for name in MIXTURE}
        state["draws"] = _natural_outer(layout, posterior.outer_draws)
    return state | {name: getattr(posterior, field) for name, field in UNCONVERTED.items()}


def restored_posterior(resolved: ResolvedModel, state: dict[str, Any]) -> GaussianPosterior:
    fields = {field: state[name] for name, field in UNCONVERTED.items()}
    fields |= {field: _raw_outer(resolved.layout, state[name]) for name, field in OUTER.items()}
    fields |= {field: _raw_latent(resolved.layout, state[name]) for name, field in LATENT.items()}
    if "mixture" in state:
        return MixturePosterior(
            resolved, **fields, **state["mixture"], outer_draws=_raw_outer(resolved.layout, state["draws"])
        )
    return GaussianPosterior(resolved, **fields)


def sample_state(sample: SampledPosterior) -> dict[str, Any]:
    layout = sample.resolved.layout
    return {
        "parameters": _natural_outer(layout, sample.outer),
        "terms": _natural_latent(layout, sample.latent),
        "statistics": sample.statistics,
    }


def restored_sample(resolved: ResolvedModel, state: dict[str, Any]) -> SampledPosterior:
    latent = _raw_latent(resolved.layout, state["terms"], np.float32)
    return SampledPosterior(resolved, _raw_outer(resolved.layout, state["parameters"]), latent, state["statistics"])


def _natural_outer(layout: Layout, raw: np.ndarray) -> np.ndarray:
    """Convert raw parameters, which lie on the last axis, to natural units."""
    values = np.empty(raw.shape)
    for index, parameter in enumerate(layout.outer):
        values[..., index] = parameter.link.value(np.asarray(raw[..., index], float))
    return values


def _raw_outer(layout: Layout, values: np.ndarray) -> np.ndarray:
    raw = np.empty(values.shape)
    for index, parameter in enumerate(layout.outer):
        raw[..., index] = parameter.link.inverse(values[..., index])
    return raw


def _latent_terms(layout: Layout) -> Iterator[tuple[str, slice, ResolvedEffects | None]]:
    """Yield each part of the latent vector with its name, and its shift and scale if it has them."""
    for key, part in layout.slices.items():
        term = layout.resolved_terms.get(key)
        yield term.name if term else f"({key})", part, term if isinstance(term, ResolvedEffects) else None


def _natural_latent(layout: Layout, raw: np.ndarray) -> dict[str, np.ndarray]:
    """Split latent values by term, in natural units. An intercept's value is that at its covariates' means."""
    return {
        name: raw[..., part] if effects is None else effects.shift + effects.scale * raw[..., part]
        for name, part, effects in _latent_terms(layout)
    }


def _raw_latent(layout: Layout, values: dict[str, np.ndarray], dtype: type = float) -> np.ndarray:
    parts = [
        values[name] if effects is None else (values[name] - effects.shift) / effects.scale
        for name, _, effects in _latent_terms(layout)
    ]
    return np.concatenate(parts, axis=-1, dtype=dtype)


def recorded_predictions(posterior: GaussianPosterior) -> Predictions:
    """Return what a fit says of a few of its rows at its first point, and what its priors say of that point."""
    resolved, latent, outer = posterior.resolved, posterior.modes[0], posterior.points[0]
    layout, found = resolved.layout, dict[str, Any]()
    for whole in resolved.likelihoods:
        rows = whole.table.take(np.linspace(0, len(whole.table) - 1, CHECKED_ROWS).astype(int))
        part = Likelihood.of(whole.name, resolved.model[whole.name], layout, rows)
        eta = part.predictors.linear_predictors(latent, outer)
        found[f"linear predictors of {whole.name}"] = eta
        found[f"log density of {whole.name}"] = np.append(part.by_row(eta), 1.0)  # 1 sets the least scale
    for key, (name, place, _) in zip(layout.blocks, _latent_terms(layout), strict=True):
        product = times_precision(layout, layout.blocks[key], outer, latent[place])
        found[f"prior precision of {name}"] = np.array([latent[place] @ product, 1.0])
    found["log prior of the parameters"] = np.array([log_prior(layout.outer, outer)[0], 1.0])
    return found
