"""Aligned shapes, transferred points, measurements and maps from dense matches."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
