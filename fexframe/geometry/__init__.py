"""Mesh algorithms, transforms, units, the camera and the rasteriser.

A cached command imports most of this package without calling it. SciPy loads a submodule on first
use, so these modules `import scipy` and name the submodule at the call site.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
