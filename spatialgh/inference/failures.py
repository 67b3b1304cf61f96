"""Why a fit failed, in the terms of its model and its data."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Concatenate

from spatialgh.compiler.resolved import ResolvedModel
from spatialgh.errors import ConvergenceError
from spatialgh.sparse import NotPositiveDefiniteError


@contextmanager
def explaining(resolved: ResolvedModel) -> Iterator[None]:
    """Add the cause and a remedy to the message of a failure to converge."""
    try:
        yield
    except (ConvergenceError, NotPositiveDefiniteError) as error:
        raise ConvergenceError(
            f"The fit did not converge. {error} Look for outliers and for terms that repeat each other, "
            "or give the parameters that the data cannot settle a firmer prior or a fixed value."
        ) from error


def explained[**Rest, Result](
    function: Callable[Concatenate[ResolvedModel, Rest], Result],
) -> Callable[Concatenate[ResolvedModel, Rest], Result]:
    """Explain the failures of a function whose first argument is the resolved model."""

    @wraps(function)
    def wrapped(resolved: ResolvedModel, /, *arguments: Rest.args, **keywords: Rest.kwargs) -> Result:
        with explaining(resolved):
            return function(resolved, *arguments, **keywords)

    return wrapped
