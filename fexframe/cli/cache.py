"""`fexframe cache`."""

from typing import Annotated

import typer

_BYTES_PER_MEGABYTE = 1e6


def register_commands(app: typer.Typer) -> None:
    app.command("cache")(manage_cache)


def manage_cache(
    max_mb: Annotated[
        float | None, typer.Option(min=0, help="Evict the least recently used above this size.")
    ] = None,
    max_days: Annotated[
        float | None, typer.Option(min=0, help="Evict entries unused for this many days.")
    ] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Evict all entries.")] = False,
) -> None:
    """Show the cache's size, or prune it. FEXFRAME_CACHE sets its directory."""
    from fexframe.cache import Cache

    cache = Cache()
    if clear or max_mb is not None:
        cache.prune(max_bytes=0 if clear else (max_mb or 0) * _BYTES_PER_MEGABYTE)
    if max_days is not None:
        cache.prune(max_days=max_days)
    entry_count, byte_count = cache.usage()
    print(f"{cache.folder}: {entry_count} entries, {byte_count / _BYTES_PER_MEGABYTE:.1f} MB")
