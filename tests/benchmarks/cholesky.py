"""Our factor and selected inverse beside one supernodal CHOLMOD factorisation, from the cvxopt wheel.

python -m tests.benchmarks.cholesky
"""

import cvxopt
import cvxopt.cholmod
import pandas as pd

import spatialgh as sg
from spatialgh.latent.matern.model import StationaryMatern
from spatialgh.sparse import Cholesky, Pattern
from tests.benchmarks.timing import best_times


def compare(edge):
    corners = pd.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1]})
    field = StationaryMatern(sg.Mesh.around(corners, ("x", "y"), edge=edge))
    matrix = field.precision(0.2)
    pattern = Pattern.of(matrix)
    values, ours = pattern.values(matrix), Cholesky(pattern)
    cvxopt.cholmod.options["supernodal"] = 2
    theirs = cvxopt.spmatrix(values, pattern.rows, pattern.columns)
    symbolic = cvxopt.cholmod.symbolic(theirs, cvxopt.matrix(ours.order.astype(int)))
    factor, both, cholmod = best_times(
        lambda: ours.factor(values),
        lambda: ours.factor(values).selected_inverse(),
        lambda: cvxopt.cholmod.numeric(theirs, symbolic),
    )
    print(f"{field.size:,} nodes: factor {factor:.3f} s, with inverse {both:.3f} s, CHOLMOD {cholmod:.3f} s")


if __name__ == "__main__":
    compare(0.0083)
    compare(0.00284)
