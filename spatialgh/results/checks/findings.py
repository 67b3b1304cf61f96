"""What a check reports."""

from dataclasses import dataclass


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
