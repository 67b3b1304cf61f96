"""Station variables: their protocol, and one file for each group of them."""

from spatialgh.errors import InputError
from spatialgh.stations.variables.protocol import Variable
from spatialgh.stations.variables.temperature import MIDRANGE, RANGE, TMAX, TMEAN, TMIN

BUILT_IN = {variable.name: variable for variable in (MIDRANGE, RANGE, TMEAN, TMAX, TMIN)}
TEMPERATURES = {variable.name: variable for variable in (TMAX, TMIN, TMEAN)}  # those that stations record

__all__ = ["BUILT_IN", "MIDRANGE", "RANGE", "TEMPERATURES", "TMAX", "TMEAN", "TMIN", "Variable", "recorded_for"]


def recorded_for(variable: Variable | None) -> dict[str, Variable]:
    """By name, the variables that are read for `variable`. The temperatures are read together, and by default."""
    if not isinstance(variable, Variable | None):
        raise InputError(f"variable must be an sg.Variable, or left out for the temperatures, not {variable!r}.")
    if variable is None or variable.sources.keys() <= TEMPERATURES.keys():
        return TEMPERATURES
    return {variable.name: variable}
