"""Opening a stored fit of either kind, and of any format."""

from typing import Any

import numpy as np

from spatialgh.climate.fit import StationFit, with_its_files
from spatialgh.compiled import in_float64
from spatialgh.errors import InputError
from spatialgh.files import PathLike, open_fit
from spatialgh.migrations.models import model_fit
from spatialgh.migrations.stations import station_fit
from spatialgh.results.fit import Fit
from spatialgh.storage import serialiser

BEFORE_FORMAT_4 = {"model": model_fit, "stations": station_fit}


@in_float64
def load(path: PathLike) -> Fit | StationFit:
    """Read a fit that `save` or `spatialgh fit` wrote, with this release or an earlier one.

    The file holds a few of the fit's own predictions, and is refused if the loaded fit does not repeat them. A station
    fit's daily values come from the companion file beside it, if that is there.

    Parameters
    ----------
    path
        The fit's NetCDF file. Any terms, families or distributions of your own in it must be defined first.

    Examples
    --------
    >>> sg.Model(y=sg.Observed(dist.Normal)).fit({"y": [1.0, 2.0, 4.0, 5.0]}, "map").save("fit.nc")
    >>> sg.load("fit.nc").method
    'map'
    """
    kind, dataset = open_fit(path)
    read: Any = BEFORE_FORMAT_4[kind] if dataset.attrs["spatialgh_format"] < 4 else serialiser.from_dataset
    try:
        fit = read(dataset)
    except KeyError as error:
        raise InputError(f"{path} is not a whole fit: it lacks {error}.") from error
    except np.linalg.LinAlgError as error:
        raise InputError(f"{path} is damaged: the posterior in it is not a distribution.") from error
    return with_its_files(fit, path, dataset.attrs) if isinstance(fit, StationFit) else fit
