"""Paper A's matcher: registers feature images of UV-parameterised faces with elastix."""

from fexframe_plugins.matchers.elastix.matcher import Elastix

__all__ = ["Elastix"]
