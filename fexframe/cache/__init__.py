"""A content-addressed store of completed work, from which interrupted runs resume."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
