"""Bayesian spatial modelling with transformed Gaussian fields."""

import gc

import lazy_loader

# The public names are in __init__.pyi. Each is imported on first use, since JAX takes seconds to load.
_imported, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    """Import a name. JAX and numba make very many lasting objects, so no time is spent searching those for cycles."""
    if name not in __all__ or not gc.isenabled():
        return _imported(name)
    gc.disable()
    try:
        return globals().setdefault(name, _imported(name))
    finally:
        if not gc.get_freeze_count():  # these two calls only make all objects old
            gc.freeze()
            gc.unfreeze()
        gc.enable()
