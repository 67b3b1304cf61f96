"""Opening a stored fit of either kind."""

from spatialgh.climate.fit import StationFit
from spatialgh.errors import InputError
from spatialgh.files import PathLike, open_fit
from spatialgh.results.fit import Fit


def load(path: PathLike) -> Fit | StationFit:
    """Read a fit that `save` or `spatialgh fit` wrote.

    A station fit's daily values are read from the companion file beside it, when they are first needed.
    """
    kind, dataset = open_fit(path)
    try:
        return Fit.from_dataset(dataset) if kind == "model" else StationFit.from_dataset(dataset, path)
    except KeyError as error:
        raise InputError(f"{path} is not a whole fit: it lacks {error}.") from error
