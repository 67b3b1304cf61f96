"""CHOLMOD, through scikit-sparse, as a second engine for the numeric factorisation."""

import numpy as np
from scipy import sparse

from spatialgh.errors import InputError
from spatialgh.sparse.symbolic import Supernodes


def cholmod_blocks(matrix: sparse.csc_array, nodes: Supernodes) -> np.ndarray:
    """Return CHOLMOD's factor of an ordered matrix, laid out as `nodes`; all zero if there is none.

    CHOLMOD has no selected inverse, so its factor is handed over to the kernels that have.
    """
    try:
        from sksparse import cholmod
    except ImportError as error:
        raise InputError(
            'engine="cholmod" needs scikit-sparse 0.5 or later: install it from conda-forge, '
            'or with pip install ".[cholmod]" where SuiteSparse 7 is present.'
        ) from error
    blocks = np.zeros(nodes.block_start[-1])
    try:
        factor = cholmod.cholesky(matrix, lower=True, order=None, supernodal_mode="supernodal")
    except cholmod.CholmodNotPositiveDefiniteError:
        return blocks
    lower = sparse.coo_array(factor)
    lower.eliminate_zeros()
    blocks[nodes.locate(lower.row, lower.col)] = lower.data
    return blocks
