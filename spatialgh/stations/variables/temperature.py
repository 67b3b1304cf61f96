"""The daily temperatures: three that stations record, and two that are computed from the extremes."""

import math
from typing import Any

from spatialgh.stations.conventions.writing import DIFFERENCE, ON_SCALE
from spatialgh.stations.variables.protocol import Variable

FAHRENHEIT = 5 / 9
WORLD_RECORDS = (-90.0, 57.0)
# The factor and then the offset that give degC.
CONVERSIONS = {
    "degF": (FAHRENHEIT, -160 / 9),
    "K": (1.0, -273.15),
    "0.1degC": (0.1, 0.0),
    "0.1degF": (0.5 / 9, -160 / 9),
    "0.1K": (0.1, -273.15),
}


def _temperature(name: str, description: str, **options: Any) -> Variable:
    steps = (1.0, FAHRENHEIT, 0.5, 0.1)
    return Variable(name, description, "degC", conversions=CONVERSIONS, steps=steps, typical=10.0, **options)


def _recorded(name: str, description: str, method: str, spellings: str) -> Variable:
    attributes = {**ON_SCALE, "standard_name": "air_temperature", "cell_methods": f"time: {method}"}
    return _temperature(name, description, spellings=spellings.split(), limits=WORLD_RECORDS, attributes=attributes)


TMAX = _recorded(
    "tmax",
    "daily maximum temperature",
    "maximum",
    "tasmax tx maxtemp maximumtemperature tempmax maxtemperature temperaturemax",
)
TMIN = _recorded(
    "tmin",
    "daily minimum temperature",
    "minimum",
    "tasmin tn mintemp minimumtemperature tempmin mintemperature temperaturemin",
)
TMEAN = _recorded(
    "tmean", "daily mean temperature, as measured", "mean", "tas tg tavg meantemp meantemperature tempmean avgtemp"
)
MIDRANGE = _temperature(
    "midrange", "daily mean temperature, (max + min)/2", sources={"tmax": 0.5, "tmin": 0.5}, attributes=TMEAN.attributes
)
RANGE = _temperature(
    "range",
    "daily temperature range",
    sources={"tmax": 1.0, "tmin": -1.0},
    support=(0.0, math.inf),
    breaks="multiplicative",
    attributes=DIFFERENCE,
)
