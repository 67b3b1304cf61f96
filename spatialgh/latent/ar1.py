"""The autoregression of order 1, at times that may have gaps."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, replace
from functools import cached_property
from typing import Self

import numpy as np
import numpyro.distributions as dist
from scipy import sparse

from spatialgh.errors import InputError
from spatialgh.language.context import TermContext
from spatialgh.language.links import Link
from spatialgh.language.priors import OnLink, Setting
from spatialgh.latent.closed_form import ClosedForm
from spatialgh.latent.kronecker import Precision
from spatialgh.latent.term import LatentTerm
from spatialgh.sparse.products import Stencil
from spatialgh.storage.kinds import stored
from spatialgh.tables import Table, indicators


@stored("term.ar1")
class AR1(LatentTerm):
    """A stationary autoregression along a column of numbers or dates. Gaps and new times are allowed.

    Parameters
    ----------
    column
        The column of times.
    rho
        The correlation over one step: a number to fix it, or its prior.
    step
        The length of one step, in days for dates. The default is the shortest gap if all gaps are multiples of
        it, and otherwise the median gap.
    sd, replicate, name, key
        Its standard deviation, the columns whose levels get independent copies, its name in results, and its
        identity. See `LatentTerm`.

    Examples
    --------
    >>> sg.AR1("date", rho=dist.Beta(4, 2), step=7, replicate="station")
    AR1(date, station)
    """

    column: str
    _: KW_ONLY
    rho: Setting = None
    step: float | None = None

    def model(self, table: Table, context: TermContext) -> Autoregression:
        if self.step is not None and not self.step > 0:
            raise InputError(f"The step of {context.name} must be positive, not {self.step}.")
        times = np.unique(table.numbers(self.column))
        model = Autoregression(self.column, times[0], self.step or _usual_step(times), np.zeros(1)).extended(table)[0]
        link = Link("logit", -1.0, 2.0) if model.regular else Link("logit")
        default = OnLink(dist.Normal(0.0, context.defaults.rho_width, validate_args=False))
        return replace(model, parameters=(context.parameter("rho", self.rho, default, 0.5, link),))


@stored("model.ar1")
class Autoregression(ClosedForm):
    """The process is kept only at the times that occur, and rho^gap spans each gap."""

    column: str
    origin: float
    step: float
    times: np.ndarray  # sorted, in steps from the origin
    unit_variance = True

    @property
    def size(self) -> int:
        return len(self.times)

    @property
    def regular(self) -> bool:
        """Whether all gaps are whole steps, so that rho may be negative."""
        return bool(_whole(self.times).all())

    @cached_property
    def stencil(self) -> Stencil:
        return Stencil.of(sum(sparse.eye_array(self.size, k=k, format="csr") for k in (-1, 0, 1)))

    def correlations(self, rho: float, gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the correlations across these gaps, and their slopes in rho."""
        if _whole(gaps).all():
            gaps = gaps.round()
        elif rho < 0:
            raise InputError(
                f"rho is negative, or may be, so times in {self.column!r} must be whole steps of {self.step:g}. "
                "For times in between, fit with a positive one, such as rho=dist.Beta(2, 2)."
            )
        return rho**gaps, gaps * rho ** np.where(gaps, gaps - 1, 0)

    def evaluate(self, values: Sequence[float]) -> Precision:
        r, r_slope = self.correlations(values[0], np.diff(self.times))
        gain = 1 / (1 - r * r)

        def gradient(cotangent: np.ndarray, weight: float) -> list[float]:
            slopes = _tridiagonal(0, 2 * r * gain**2 * r_slope, -(1 + r * r) * gain**2 * r_slope)
            return [cotangent @ slopes + weight * (2 * r * gain * r_slope).sum()]

        return Precision(_tridiagonal(1, gain - 1, -r * gain), np.log(gain).sum(), gradient)

    def design(self, table: Table) -> sparse.csr_array:
        return indicators(np.searchsorted(self.times, self.steps(table)), self.size)

    def extended(self, table: Table) -> tuple[Self, np.ndarray]:
        times = np.union1d(self.times, self.steps(table))
        return replace(self, times=times) if len(times) > self.size else self, np.searchsorted(times, self.times)

    def steps(self, table: Table) -> np.ndarray:
        """Return each row's time, in steps from the origin."""
        steps = (table.numbers(self.column) - self.origin) / self.step
        return np.where(_whole(steps), steps.round(), steps.round(6))


def _tridiagonal(base: float, ends: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Return the entries row by row. Each gap adds `ends` to the diagonal at both of its ends, and links them."""
    entries = np.full(3 * len(links) + 1, float(base))
    entries[:-1:3] += ends
    entries[3::3] += ends
    entries[1::3] = entries[2::3] = links
    return entries


def _usual_step(times: np.ndarray) -> float:
    gaps = np.diff(times)
    if not len(gaps := gaps[gaps > 1e-9 * np.ptp(times)]):
        return 1.0
    return gaps.min() if _whole(gaps / gaps.min()).all() else np.median(gaps)


def _whole(values: np.ndarray) -> np.ndarray:
    return np.abs(values - values.round()) < 1e-4
