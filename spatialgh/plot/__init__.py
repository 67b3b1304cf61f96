"""Figures. Each function returns a matplotlib Figure; `save` writes one."""

from spatialgh.plot.maps import climatology_map, parameter_map
from spatialgh.plot.saving import save
from spatialgh.plot.stations import station

__all__ = ["climatology_map", "parameter_map", "save", "station"]
