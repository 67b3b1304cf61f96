"""What a check reports."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """One problem: what it concerns, what is wrong, and what to do."""

    subject: str
    problem: str
    remedy: str


class Note(Finding):
    """What is worth knowing about a fit, and does not make its answer wrong."""


@dataclass(frozen=True)
class Check:
    """What `check` found. It is true if it found no problem, and prints each problem with its remedy.

    Attributes
    ----------
    findings
        The problems. Each has a `subject`, a `problem` and a `remedy`.
    measures
        `r_hat`, `ess` and `divergences` for NUTS. For Laplace's method, the `effective_share` of importance weights
        on the outer parameters, and the largest `shift` that they cause, in posterior sds.
    notes
        What is worth knowing but is no fault, such as a parameter that the data say little about, in the same form.

    Examples
    --------
    >>> fit = sg.Model(y=sg.Observed(dist.Normal, loc=0.0, scale=1.0)).fit({"y": [0.2, -1.0, 9.0]})
    >>> bool(fit.check()), fit.check().findings[0].problem
    (False, 'Values lie too far out for Normal, in row 2.')
    """

    findings: tuple[Finding, ...]
    measures: dict[str, float]
    notes: tuple[Finding, ...] = ()

    def __bool__(self) -> bool:
        return not self.findings

    def __repr__(self) -> str:
        lines = [f"{found.subject}: {found.problem}\n  Remedy: {found.remedy}" for found in self.findings]
        notes = [f"Note on {note.subject}: {note.problem} {note.remedy}" for note in self.notes]
        figures = ", ".join(f"{name} {value:.4g}" for name, value in self.measures.items())
        return "\n".join([*(lines or ["The fit converged, and no problem was found."]), *notes, figures]).rstrip()
