"""Figures. Each function returns a matplotlib Figure; `save` writes one."""

from spatialgh.lazy import on_first_use

_HOMES = {
    "history": ["breaks"],
    "maps": ["climatology_map", "parameter_map"],
    "models": ["densities", "parameter_curves", "pit_histogram", "pit_map"],
    "page": ["report"],
    "saving": ["save"],
    "stations": ["station"],
}
__getattr__, __all__ = on_first_use(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
