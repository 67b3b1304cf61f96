"""Coefficients and sds that only their priors tell apart."""

import itertools
from collections.abc import Iterator

import numpy as np
import numpyro.distributions as dist
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from spatialgh.compiler.likelihood import Likelihood
from spatialgh.compiler.trees import evaluate, predictors_in
from spatialgh.errors import listed
from spatialgh.language.effects import Constant
from spatialgh.language.expressions import Term, summands
from spatialgh.language.priors import OuterParameter
from spatialgh.results.checks.estimate import Estimate
from spatialgh.results.checks.findings import Finding

EXACT, NEAR = 1e-5, 1e-2  # what is left of a combination of columns of length 1
MOST_COEFFICIENTS = 2000
STEP = 1e-5  # of a difference, in raw coefficients


def confounding(estimate: Estimate) -> Iterator[Finding]:
    """Find changes of the coefficients, and of the latent terms' sizes, that leave every row's distribution alone.

    The latent terms take random values, which no fixed columns can match unless they can match any.
    """
    layout, rng = estimate.resolved.layout, np.random.default_rng(0)
    latent, names, directions = estimate.latent.copy(), list(estimate.labels), [estimate.coefficients]
    for key, block in layout.blocks.items():
        if key in layout.terms and key not in estimate.effects:
            latent[layout.slices[key]] += 0.5 * layout.value(block.sd, estimate.outer) * rng.standard_normal(block.size)
            if isinstance(block.sd, OuterParameter):
                names.append(block.sd.name)
                directions.append(layout.raw_values(key).T @ sparse.csr_array(latent[layout.slices[key], None]))
    if not 0 < len(names) <= MOST_COEFFICIENTS:
        return
    moves, gram = sparse.csr_array(sparse.hstack(directions)), np.zeros((len(names), len(names)))
    for likelihood in estimate.resolved.likelihoods:
        for slopes in _slopes(likelihood, moves, latent, estimate.outer, rng):
            gram += (slopes.T @ slopes).toarray()
    lengths = np.sqrt(np.diag(gram)) + (np.diag(gram) == 0)
    squares, vectors = np.linalg.eigh(gram / np.outer(lengths, lengths))
    left = np.pad(_shares_of_prior(estimate), (0, len(names) - len(estimate.labels)))
    by_priors = (squares < NEAR**2) & (left @ (vectors**2 > 0.01) > 0.5)
    flat = vectors[:, (squares < EXACT**2) | by_priors]
    tied = np.abs(flat @ flat.T) > 1e-2 / len(names)
    involved = np.flatnonzero(np.diag(tied))
    count, groups = connected_components(tied[np.ix_(involved, involved)])
    for group in range(count):
        yield _finding([names[index] for index in involved[groups == group]])


def _finding(names: list[str]) -> Finding:
    if len(names) == 1:
        return Finding(names[0], "It changes no row, so only its prior tells about it.", "Leave it out.")
    return Finding(
        listed(names, 12),
        "Only their priors tell these apart: the data settle a combination of them, and not each one.",
        "Leave out or fix one that repeats the others. Predictions at rows like the data's are not harmed.",
    )


def _slopes(
    likelihood: Likelihood, moves: sparse.csr_array, latent: np.ndarray, outer: np.ndarray, rng: np.random.Generator
) -> Iterator[sparse.csr_array]:
    """Yield each of the family's parameters' (rows, moves) slopes, in units that do not depend on the parameter's."""
    predictors, counted = likelihood.predictors, likelihood.weights > 0
    eta, changes = predictors.linear_predictors(latent, outer), [matrix @ moves for matrix in predictors.matrices]
    known = [*predictors.known, rng.standard_normal(len(counted))]  # the last stands for any private term
    for tree in likelihood.form.trees:
        used, slopes = predictors_in(tree), sparse.csr_array((len(counted), moves.shape[1]))
        for k in (k for k in used if changes[k].count_nonzero()):
            factor = np.ones(len(counted))
            if len(used) > 1:
                step = STEP * np.abs(changes[k].data).mean()
                shift = step * (np.arange(len(eta)) == k)[:, None]
                high, low = (np.asarray(evaluate(tree, eta + sign * shift, known, plain=True)) for sign in (1, -1))
                factor = np.nan_to_num((high - low) / step, posinf=0, neginf=0)
            slopes += sparse.diags_array(factor * counted) @ changes[k]
        if slopes.count_nonzero():
            yield slopes / np.abs(slopes.data).max()


def _shares_of_prior(estimate: Estimate) -> np.ndarray:
    """Return each coefficient's posterior variance over that of its prior, or 0 if the prior is not normal."""
    pattern, outer = estimate.resolved.pattern, estimate.resolved.layout.outer
    normal = (isinstance(p.prior, dist.Normal) and p.link.name == "identity" for p in outer)
    precisions = [(p.link.scale / float(p.prior.scale)) ** 2 if n else 0 for p, n in zip(outer, normal, strict=True)]
    latent = estimate.covariance[pattern.rows == pattern.columns]
    return np.concatenate([latent, np.diag(estimate.outer_covariance) * precisions, [0]]) @ estimate.coefficients


def repeated_groups(estimate: Estimate) -> Iterator[Finding]:
    """Find independent effects in one sum that have the same groups, or a group for each row beside normal noise."""
    layout = estimate.resolved.layout
    for likelihood in estimate.resolved.likelihoods:
        observed = estimate.resolved.model[likelihood.name]
        others = [other for name, other in estimate.resolved.model.items() if name != likelihood.name]
        shared = {term.key for other in others for value in other.values() for term in value.terms()}
        for parameter, whole in observed.parameters.items():
            groups = {}
            for term in (part for part in summands(whole) if isinstance(part, Term) and part.key not in shared):
                block = layout.blocks.get(term.key)
                if block and isinstance(block.sd, OuterParameter) and all(f.independent for f in block.factors):
                    groups[block.sd.name] = pd.factorize(block.design(likelihood.table).indices)[0]
            scale = observed.parameters.get("scale")
            normal = observed.family in (dist.Normal, dist.LogNormal) and not observed.copula
            if normal and parameter == "loc" and isinstance(scale, Constant) and scale.key not in shared:
                groups[layout.resolved_terms[scale.key].name] = np.arange(len(likelihood.table))
            for first, second in itertools.combinations(groups, 2):
                if np.array_equal(groups[first], groups[second]):
                    yield _finding([first, second])
