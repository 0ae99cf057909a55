"""Calibrated uncertainty for accelerated MRI. The names in `__init__.pyi` load on first use, so that torch can wait."""

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
