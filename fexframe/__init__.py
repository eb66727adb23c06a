"""fexframe: a plugin framework for 3D facial expression research.

`__init__.pyi` lists each package's exports. They are imported on first use.
"""

import time

import lazy_loader

_STARTED = time.time()  # a plugin edited after this may differ from what was imported

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
