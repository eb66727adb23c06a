from .keys import make_cache_key, make_matching_key
from .store import Cache

__all__ = ["Cache", "make_cache_key", "make_matching_key"]
