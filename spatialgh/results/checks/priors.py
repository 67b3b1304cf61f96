"""Priors that are at odds with the data."""

from collections.abc import Iterator

from spatialgh.inference.posterior import GaussianPosterior
from spatialgh.results.checks.findings import Finding


def priors(posterior: GaussianPosterior) -> Iterator[Finding]:
    layout = posterior.resolved.layout
    for parameter, raw in zip(layout.outer, posterior.outer_mean.tolist(), strict=True):
        value = parameter.link.value(raw)
        try:
            below = float(parameter.prior.cdf(raw if parameter.on_link else value))
        except NotImplementedError:
            continue
        # A penalised-complexity prior has its weight at the simple end, so only its other tail is a conflict.
        low_end, high_end = not parameter.name.endswith(".sd"), not parameter.name.endswith(".range")
        if (low_end and below < 1e-3) or (high_end and below > 1 - 1e-3):
            yield Finding(
                parameter.name,
                "Its estimate lies in the last 0.1% of its prior, which is pulling against the data.",
                "Check the units, and give it a prior that allows such a value.",
            )
