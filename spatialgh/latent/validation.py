"""The checks that a latent model passes before it is fitted, with its constraints applied."""

import inspect
from numbers import Real

import numpy as np
from scipy import sparse

from spatialgh.errors import InputError
from spatialgh.language.priors import OuterParameter
from spatialgh.latent.constraints import Constrained, null_space
from spatialgh.latent.protocol import LatentModel
from spatialgh.sparse import NotPositiveDefiniteError

ROUNDING = 1e-15  # a quadratic form this small, beside the size of its terms, is 0


def proper(model: LatentModel, name: str) -> LatentModel:
    """Return the model as one without constraints, whose precision is positive definite, or refuse it."""
    if not isinstance(model, LatentModel):
        raise InputError(f"The method `model` of {name} must return an sg.LatentModel, not {type(model).__name__}.")
    constraints = model.constraints()
    if model.closed_form and constraints is None:
        return model
    if not _takes_its_parameters(model):
        raise InputError(
            f"The model of {name} needs `parameters=`: a tuple with what `context.parameter` returns for each argument "
            "of its `precision`."
        )
    precision = sparse.csr_array(model.precision(*model.starts()), dtype=float)
    if precision.shape != (model.size, model.size):
        raise InputError(f"The precision of {name} has the shape {precision.shape}, but its size is {model.size}.")
    if not np.isfinite(precision.data).all() or abs(precision - precision.T).max() > 1e-10 * abs(precision).max():
        raise InputError(f"The precision of {name} must be finite and symmetric.")
    result, basis = model, sparse.eye_array(model.size)
    if constraints is not None:
        basis = null_space(_checked(constraints, model.size, name), model.cholesky.order)
        result = Constrained(model, basis, parameters=model.parameters)
    if not result.size:
        raise InputError(f"The constraints of {name} leave nothing free.")
    if not _is_definite(result, precision, basis):
        raise InputError(
            f"The precision of {name} is not positive definite. An intrinsic one needs a constraint for each "
            "direction that it leaves free, such as a sum to zero over each connected part."
        )
    return result


def _takes_its_parameters(model: LatentModel) -> bool:
    try:
        inspect.signature(model.precision).bind(*model.parameters)
    except TypeError:
        return False
    return all(isinstance(parameter, OuterParameter | Real) for parameter in model.parameters)


def _checked(constraints: sparse.sparray | np.ndarray, size: int, name: str) -> sparse.csr_array:
    matrix = sparse.csr_array(constraints, dtype=float)
    if matrix.shape[1:] != (size,) or not np.isfinite(matrix.data).all():
        raise InputError(f"The constraints of {name} must be a finite (k, {size}) matrix, not of shape {matrix.shape}.")
    return matrix


def _is_definite(model: LatentModel, precision: sparse.csr_array, basis: sparse.sparray) -> bool:
    """Rounding can give a singular matrix a factor. A solve with it then lands in the null space."""
    try:
        factor = model.factorised(model.entries(model.starts()))
    except NotPositiveDefiniteError:
        return False
    x = basis @ factor.solve(np.random.default_rng(0).standard_normal(model.size))
    return bool(x @ (precision @ x) > ROUNDING * np.abs(x) @ (abs(precision) @ np.abs(x)))
