"""Figures. Each function returns a matplotlib Figure; `save` writes one."""

from spatialgh.plot.history import breaks
from spatialgh.plot.maps import climatology_map, parameter_map
from spatialgh.plot.models import densities, parameter_curves, pit_histogram, pit_map
from spatialgh.plot.page import report
from spatialgh.plot.saving import save
from spatialgh.plot.stations import station

__all__ = [
    "breaks",
    "climatology_map",
    "densities",
    "parameter_curves",
    "parameter_map",
    "pit_histogram",
    "pit_map",
    "report",
    "save",
    "station",
]
