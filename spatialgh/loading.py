"""Opening a stored fit of either kind."""

from spatialgh.files import PathLike, open_fit
from spatialgh.results.fit import Fit


def load(path: PathLike) -> Fit:
    """Read a fit that `save` or `spatialgh fit` wrote."""
    kind, dataset = open_fit(path)
    return {"model": Fit}[kind].from_dataset(dataset)
