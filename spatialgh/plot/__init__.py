"""Figures. Each function returns a matplotlib Figure; `save` writes one."""

import lazy_loader

# The public names are in __init__.pyi. Each is imported on first use, since JAX and cartopy take seconds to load.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
