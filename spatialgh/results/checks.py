"""What may be wrong with a fit, and what to do about it."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from spatialgh.errors import InputError, listed
from spatialgh.inference.importance import reweighted
from spatialgh.inference.mcmc.sample import SampledPosterior, mixing
from spatialgh.inference.mesh_refinement import MISSED_SHARE, resolutions
from spatialgh.inference.posterior import GaussianPosterior
from spatialgh.language.observed import PointProcess
from spatialgh.language.priors import OuterParameter
from spatialgh.latent.blocks import Block
from spatialgh.mesh.build import diameter
from spatialgh.results.outcome_distributions import OutcomeDistributions
from spatialgh.results.predictor_posterior import PredictorPosterior


@dataclass(frozen=True)
class Finding:
    """One problem: what it concerns, what is wrong, and what to do."""

    subject: str
    problem: str
    remedy: str


@dataclass(frozen=True)
class Check:
    """What `check` found. It is true if it found nothing, and prints each problem with its remedy.

    Attributes
    ----------
    findings
        The problems. Each has a `subject`, a `problem` and a `remedy`.
    measures
        `r_hat`, `ess` and `divergences` for NUTS. For Laplace's method, the `effective_share` of importance weights
        on the outer parameters, and the largest `shift` that they cause, in posterior sds.

    Examples
    --------
    >>> fit = sg.Model(y=sg.Observed(dist.Normal, loc=0.0, scale=1.0)).fit({"y": [0.2, -1.0, 9.0]})
    >>> bool(fit.check()), fit.check().findings[0].problem
    (False, 'Values lie too far out for Normal, in row 2.')
    """

    findings: tuple[Finding, ...]
    measures: dict[str, float]

    def __bool__(self) -> bool:
        return not self.findings

    def __repr__(self) -> str:
        lines = [f"{found.subject}: {found.problem}\n  Remedy: {found.remedy}" for found in self.findings]
        figures = ", ".join(f"{name} {value:.4g}" for name, value in self.measures.items())
        return "\n".join([*(lines or ["The fit converged, and no problem was found."]), figures]).rstrip()


def check(posterior: GaussianPosterior, sample: SampledPosterior | None) -> Check:
    if sample:
        measures, findings = _chains(sample)
        if sample.outer.size:  # the other tests then see the sampled outer parameters
            outer = np.concatenate(sample.outer)
            moved = replace(posterior, outer_mean=outer.mean(0), outer_covariance=np.atleast_2d(np.cov(outer.T)))
            findings += [*_priors(moved), *_identification(moved)]
    else:
        measures, findings = _importance(posterior)
        for test in (_priors, _identification, _fixed_at_mode, _skewness):
            findings += test(posterior)
    return Check((*_meshes(posterior), *findings, *_residuals(posterior)), measures)


def _chains(sample: SampledPosterior) -> tuple[dict[str, float], list[Finding]]:
    r_hats, sizes = {}, {}
    for name, values in sample.watched().items():
        r_hats[name], sizes[name] = mixing(values)
    measures = {
        "r_hat": max(r_hats.values(), default=1.0),
        "ess": min(sizes.values(), default=len(sample)),
        "divergences": sample.divergences,
    }
    findings = []
    if slow := [name for name in sizes if r_hats[name] > 1.02 or sizes[name] < 200]:
        problem = "The chains mix slowly: R-hat is up to {r_hat:.3f}, with {ess:.0f} effective draws."
        remedy = "Ask for more draws, above all for the ends of intervals."
        findings.append(Finding(listed(slow), problem.format(**measures), remedy))
    if count := sample.divergences:
        problem = f"{count:,} of {len(sample):,} transitions diverged, so part of the posterior may be missed."
        findings.append(Finding("NUTS", problem, "A few are usual at a bounded tail. Otherwise use firmer priors."))
    return measures, findings


def _importance(posterior: GaussianPosterior) -> tuple[dict[str, float], list[Finding]]:
    if not len(posterior.outer_mean):
        return {}, []
    share, shifts = reweighted(posterior)
    worst = np.abs(shifts).argmax()
    measures = {"effective_share": share, "shift": abs(shifts[worst])}
    if share > 0.25 and measures["shift"] < 0.7:
        return measures, []
    problem = (
        f"Laplace's approximation is doubtful: importance weights move this by {measures['shift']:.1f} sds, "
        f"and leave {share:.0%} of the draws effective."
    )
    return measures, [Finding(posterior.resolved.layout.outer[worst].name, problem, 'Fit with method="nuts".')]


def _meshes(posterior: GaussianPosterior) -> Iterator[Finding]:
    for found in resolutions(posterior.resolved, posterior.outer_mode, posterior.covariance):
        if found.missed_share > 2.5 * MISSED_SHARE:
            yield Finding(
                found.name,
                f"The mesh is coarse: edges of {found.edge:.3g} beside a shortest range of {found.range:.3g} miss "
                f"about {found.missed_share:.0%} of the posterior variance, so the field's intervals are too narrow.",
                f"Use sg.Mesh.around(data, coords, edge={found.needed_edge:.2g}).",
            )
        field = posterior.resolved.layout.blocks[found.key].field
        if field and field.mesh.is_open and found.longest > diameter(field.mesh.surface, field.mesh.points) / 1.5:
            yield Finding(
                found.name,
                f"The range, {found.longest:.3g}, is about as long as the mesh, so the boundary inflates the variance.",
                "Give the mesh a wider margin, or put the broad trend into sg.Linear terms.",
            )


def _priors(posterior: GaussianPosterior) -> Iterator[Finding]:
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


def _identification(posterior: GaussianPosterior) -> Iterator[Finding]:
    layout, sds = posterior.resolved.layout, np.sqrt(np.diag(posterior.outer_covariance))
    for block in layout.resolved_terms.values():
        if not isinstance(block, Block):
            continue
        loose = [p.name for p in block.outer if p.shown and sds[layout.outer.index(p)] > 0.7]
        if isinstance(block.sd, OuterParameter) and block.sd.name in loose:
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


def _fixed_at_mode(posterior: GaussianPosterior) -> Iterator[Finding]:
    layout, sds = posterior.resolved.layout, np.sqrt(np.diag(posterior.outer_covariance))
    if posterior.outer_held and (sds > 0.5).any():
        yield Finding(
            layout.outer[sds.argmax()].name,
            "It is uncertain, and a MAP fit leaves that out of its predictions.",
            'Fit with method="laplace".',
        )


def _skewness(posterior: GaussianPosterior) -> Iterator[Finding]:
    shift = (posterior.means - posterior.modes).mean(0)
    for likelihood, design in zip(posterior.resolved.likelihoods, posterior.resolved.designs, strict=True):
        sds = np.sqrt(np.linalg.diagonal(design.covariances(posterior.covariance)))
        if np.mean(np.abs(design.design.apply(shift)) > 0.7 * sds) > 0.1:
            yield Finding(
                likelihood.name,
                "The posterior is far from Gaussian, so Laplace's approximation is doubtful.",
                "Look for groups with only zeros or a single value, and give them a firmer prior or merge them. "
                'Or fit with method="nuts".',
            )


def _residuals(posterior: GaussianPosterior) -> Iterator[Finding]:
    """Find values in the far tails of their fitted distributions."""
    resolved = posterior.resolved
    for likelihood, design in zip(resolved.likelihoods, resolved.designs, strict=True):
        if isinstance(resolved.model[likelihood.name], PointProcess) or likelihood.form.private:
            continue
        eta = PredictorPosterior.of(posterior, likelihood.predictors, design)
        outcomes = OutcomeDistributions(likelihood.form, replace(eta, covariance=0 * eta.covariance))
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
