"""What may be wrong with a fit, and what to do about it, with one module for each kind of check."""

from spatialgh.results.checks.findings import Check, Finding
from spatialgh.results.checks.suite import check

__all__ = ["Check", "Finding", "check"]
