"""What may be wrong with a fit, and what to do about it."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import stats

from spatialgh.errors import InputError
from spatialgh.inference.posterior import Posterior
from spatialgh.inference.refine import MISSED_SHARE, resolutions
from spatialgh.mesh.build import diameter
from spatialgh.results.leaves import Leaves
from spatialgh.results.outcomes import Outcomes
from spatialgh.terms.blocks import Block
from spatialgh.terms.observed import PointProcess
from spatialgh.terms.priors import Outer


@dataclass(frozen=True)
class Finding:
    subject: str
    problem: str
    remedy: str


@dataclass(frozen=True)
class Check:
    """The findings of `check`. It is true if there are none."""

    findings: tuple[Finding, ...]

    def __bool__(self) -> bool:
        return not self.findings

    def __repr__(self) -> str:
        lines = [f"{found.subject}: {found.problem}\n  Remedy: {found.remedy}" for found in self.findings]
        return "\n".join(lines) or "The fit converged, and no problem was found."


def check(posterior: Posterior) -> Check:
    tests = (_meshes, _priors, _identification, _skewness, _residuals)
    return Check(tuple(finding for test in tests for finding in test(posterior)))


def _meshes(posterior: Posterior) -> Iterator[Finding]:
    for found in resolutions(posterior.problem, posterior.outer_mode, posterior.covariance):
        if found.missed_share > 2.5 * MISSED_SHARE:
            yield Finding(
                found.name,
                f"The mesh is coarse: edges of {found.edge:.3g} beside a range of {found.range:.3g} miss about "
                f"{found.missed_share:.0%} of the posterior variance, so the field's intervals are too narrow.",
                f"Use sg.Mesh.around(data, coords, edge={found.needed_edge:.2g}).",
            )
        field = posterior.problem.layout.blocks[found.key].field
        if field and field.mesh.is_open and found.range > diameter(field.mesh.surface, field.mesh.points) / 1.5:
            yield Finding(
                found.name,
                f"The range, {found.range:.3g}, is about as long as the mesh, so the boundary inflates the variance.",
                "Give the mesh a wider margin, or put the broad trend into sg.Linear terms.",
            )


def _priors(posterior: Posterior) -> Iterator[Finding]:
    layout = posterior.problem.layout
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
                f"The estimate, {value:.3g}, lies in the last 0.1% of its prior, which is pulling against the data.",
                "Check the units, and give it a prior that allows such a value.",
            )


def _identification(posterior: Posterior) -> Iterator[Finding]:
    layout, sds = posterior.problem.layout, np.sqrt(np.diag(posterior.outer_covariance))
    for block in layout.bound.values():
        if not isinstance(block, Block):
            continue
        loose = [p.name for p in block.outer if sds[layout.outer.index(p)] > 0.7]
        if isinstance(block.sd, Outer) and block.sd.name in loose:
            yield Finding(
                block.name,
                "The data can hardly tell its sd from 0.",
                "Leave the term out, unless you want its prior uncertainty in the predictions.",
            )
        elif loose:
            yield Finding(loose[0], "The data say little about it.", "Fix it, or give it a prior that you believe.")
    for i, j in itertools.combinations(range(len(sds)), 2):
        if abs(posterior.outer_covariance[i, j]) > 0.98 * sds[i] * sds[j]:
            yield Finding(
                f"{layout.outer[i].name} and {layout.outer[j].name}",
                "The data settle only a combination of the two.",
                "Fix one of them. Predictions near the data are not harmed.",
            )
    if len(posterior.points) == 1 and (sds > 0.5).any():
        yield Finding(
            layout.outer[sds.argmax()].name,
            "It is uncertain, and a MAP fit leaves that out of its predictions.",
            'Fit with method="laplace".',
        )


def _skewness(posterior: Posterior) -> Iterator[Finding]:
    shift = (posterior.means - posterior.modes).mean(0)
    for likelihood, design in zip(posterior.problem.likelihoods, posterior.problem.designs, strict=True):
        sds = np.sqrt(np.einsum("ikk->ik", design.covariances(posterior.covariance)))
        if np.mean(np.abs(design.design.apply(shift)) > 0.7 * sds) > 0.1:
            yield Finding(
                likelihood.name,
                "The posterior is far from Gaussian, so Laplace's approximation is doubtful.",
                "Look for groups with only zeros or a single value, and give them a firmer prior or merge them.",
            )


def _residuals(posterior: Posterior) -> Iterator[Finding]:
    """Values in the far tails of their own fitted distributions."""
    problem = posterior.problem
    for likelihood, design in zip(problem.likelihoods, problem.designs, strict=True):
        if isinstance(problem.model[likelihood.name], PointProcess):
            continue
        leaves = Leaves.of(posterior, likelihood.predictors, design)
        outcomes = Outcomes(likelihood.form, Leaves(leaves.mean, 0 * leaves.covariance, leaves.known))
        y = likelihood.record["y"]
        try:
            below = outcomes.cdf(likelihood.record.get("high", y))
            above = 1 - outcomes.cdf(likelihood.record.get("low", y - outcomes.discrete))
        except InputError:  # the family has no CDF
            continue
        tails = np.minimum(below, above)
        far = tails < 1e-3
        if stats.poisson.sf(far.sum() - 1, 2e-3 * len(y)) > 1e-4:
            far = tails < 1e-5 / len(y)
        if far.any():
            yield Finding(
                likelihood.name,
                f"Values lie too far out for {likelihood.form.family.__name__}, in {likelihood.table.name_rows(far)}.",
                "Check them for errors. If they are real, let the scale vary, or use a family with wider "
                "tails: sg.TukeyGH or dist.StudentT for a normal, dist.NegativeBinomial2 for a Poisson.",
            )
