"""Opening a stored fit of either kind."""

from spatialgh.climate.fit import StationFit
from spatialgh.compiled import in_float64
from spatialgh.errors import InputError
from spatialgh.files import PathLike, open_fit
from spatialgh.migrations.models import model_fit
from spatialgh.results.fit import Fit
from spatialgh.storage import serialiser


@in_float64
def load(path: PathLike) -> Fit | StationFit:
    """Read a fit that `save` or `spatialgh fit` wrote.

    A station fit's daily values are read from the companion file beside it, when they are first needed.
    """
    kind, dataset = open_fit(path)
    try:
        if kind != "model":
            return StationFit.from_dataset(dataset, path)
        return model_fit(dataset) if dataset.attrs["spatialgh_format"] < 4 else serialiser.from_dataset(dataset)
    except KeyError as error:
        raise InputError(f"{path} is not a whole fit: it lacks {error}.") from error
