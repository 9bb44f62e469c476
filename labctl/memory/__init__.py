"""The papers' associative memories at any size: classical, adiabatic and holographic. Start with `recall`."""

import lazy_loader

# The names in __init__.pyi load on first use, so that the command line can import `options` without numpy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
