from .cached_map import CacheEntry, map_cached
from .runtime import CRASH_REASON, Runtime
from .serialisation import serialise_value

__all__ = ["CRASH_REASON", "CacheEntry", "Runtime", "map_cached", "serialise_value"]
