"""Value types that pipeline stages exchange.

Inside a pipeline: millimetres, +x to the subject's left, +y up, +z out of the face. Left and right
are the subject's. Colours are RGB.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
