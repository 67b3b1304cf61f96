"""The protocol of a latent model: a size, a precision, any constraints, and a design."""

from dataclasses import KW_ONLY
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from spatialgh.errors import InputError
from spatialgh.language.priors import Parameter
from spatialgh.latent.kronecker import KroneckerFactor
from spatialgh.tables import Table

type Matrix = sparse.sparray | np.ndarray


class LatentModel(KroneckerFactor):
    """A Gaussian vector x with mean 0 and a sparse precision, and the way that rows of data see it.

    A subclass is a frozen dataclass, with no decorator. It holds whatever its term learnt from the data, such as
    levels or knots, and defines `size`, `precision` and `design`. The package finds the derivatives and the
    log-determinant, and multiplies x by the term's `sd`.

    Parameters
    ----------
    parameters
        What `TermContext.parameter` returned for each argument of `precision`.

    Examples
    --------
    >>> class Walk(sg.LatentModel):
    ...     size = 4
    ...
    ...     def precision(self):
    ...         differences = np.diff(np.eye(4), axis=0)
    ...         return differences.T @ differences
    ...
    ...     def constraints(self):
    ...         return np.ones((1, 4))
    ...
    ...     def design(self, table):
    ...         return table.indicators("quarter", [1, 2, 3, 4])
    >>> Walk().precision()[1]
    array([-1.,  2., -1.,  0.])
    """

    _: KW_ONLY
    parameters: tuple[Parameter, ...] = ()

    @property
    def size(self) -> int:
        """The length of x."""
        raise NotImplementedError(f"{type(self).__name__} must define its size.")

    def precision(self, *values: float) -> Matrix:
        """Return the symmetric (size, size) precision. It may be singular in directions that the constraints rule out.

        Parameters
        ----------
        *values
            One number for each of the `parameters`. The precision must be smooth in them.
        """
        raise NotImplementedError(f"{type(self).__name__} must define its precision.")

    def constraints(self) -> Matrix | None:
        """Return a (k, size) matrix C if x is conditioned on C x = 0. By default it is not."""
        return None

    def design(self, table: Table) -> Matrix:
        """Return the (rows, size) matrix that takes x to the term's value at each row.

        Parameters
        ----------
        table
            The rows of the fit, or new ones.
        """
        raise NotImplementedError(f"{type(self).__name__} must define its design.")

    def extended(self, table: Table) -> tuple[Self, np.ndarray]:
        """Return a model that also reaches new rows, and the positions of the present values in its x.

        Its prior for the present values must be this one's, and the constraints go on binding those alone. By
        default the model stays as it is.

        Parameters
        ----------
        table
            The rows at which a prediction is wanted, which may have new levels or times.
        """
        return self, np.arange(self.size)

    def checked_extension(self, table: Table) -> tuple[Self, np.ndarray]:
        """Return `extended`, unless it would change the prior of the present values, and so the fit."""
        found, method = self.extended(table), f"The method `extended` of {type(self).__name__}"
        if not (isinstance(found, tuple) and np.shape(found[-1]) == (self.size,)):
            raise InputError(f"{method} must return a model, and the positions there of its {self.size} values.")
        model, places = found[0], np.asarray(found[1])
        if model is self or self.closed_form:
            return model, places
        if model.parameters != self.parameters:
            raise InputError(f"{method} must keep its parameters, as dataclasses.replace does.")
        # With the new values at their conditional mean, Q x on the present ones is their marginal precision times x.
        before, after = (version.stencil.matrix(version.entries(self.starts(0.37))) for version in (self, model))
        x, new = np.zeros(model.size), np.setdiff1d(np.arange(model.size), places)
        x[places] = np.random.default_rng(0).standard_normal(self.size)
        x[new] = -spsolve(after[new][:, new], (after @ x)[new])
        if not (abs((after @ x)[places] - before @ x[places]) <= 1e-4 * (abs(before) @ abs(x[places]))).all():
            raise InputError(
                f"{method} changes the prior of the present values. Check their positions, and keep the precision's "
                "scale as it was. If new levels must change it, put them in the model before the fit."
            )
        return model, places
