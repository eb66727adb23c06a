"""Decompresses gzip streams and zip archives within the size limits."""

import gzip
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from compression.zstd import ZstdError
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import BinaryIO, cast

from fexframe.errors import ScanError
from fexframe.io import limits
from fexframe.io.contents import cache_by_file_stat

_CHUNK_BYTE_COUNT = 1 << 20
_ENCRYPTED_FLAG = 1
_UNIX_HOSTS = {3, 19}  # the values of "version made by" for Unix and macOS


@contextmanager
def translate_decompression_errors() -> Iterator[None]:
    """Convert the exceptions of `gzip` and `zipfile` to `ScanError`."""
    try:
        yield
    except NotImplementedError as error:
        raise ScanError(f"the archive cannot be read ({error}); extract it first") from error
    except UnicodeDecodeError as error:
        raise ScanError(
            f"the archive's member name {error.object!r} is not UTF-8; extract it first"
        ) from error
    except (
        *(EOFError, ValueError, OverflowError, gzip.BadGzipFile, zipfile.BadZipFile),
        *(zlib.error, lzma.LZMAError, ZstdError),
    ) as error:
        raise ScanError(f"the compressed data is truncated or corrupt ({error})") from error


def is_gzipped(file: BinaryIO) -> bool:
    """Return whether `file` starts with gzip's signature, and rewind it."""
    signature = file.read(2)
    file.seek(0)
    return signature == b"\x1f\x8b"


def open_gzip(file: BinaryIO) -> BinaryIO:
    """Return the decompressed stream of `file`, after validating its size and checksum."""
    limits.check_decompressed_size(_measure_gzip(file))
    file.seek(0)
    return cast(BinaryIO, gzip.GzipFile(fileobj=file))


def open_zip(file: BinaryIO) -> zipfile.ZipFile:
    """Open an archive. macOS and Linux write UTF-8 member names without the UTF-8 flag."""
    with zipfile.ZipFile(file) as archive:
        is_unix = all(member.create_system in _UNIX_HOSTS for member in archive.infolist())
    return zipfile.ZipFile(file, metadata_encoding="utf-8" if is_unix else None)


def list_members(archive: zipfile.ZipFile) -> dict[PurePosixPath, zipfile.ZipInfo]:
    """Return the files of `archive` by relative path, without hidden files and macOS metadata."""
    members = {}
    for member in archive.infolist():
        name = member.filename.replace("\\", "/")
        parts = [part for part in name.split("/") if part not in ("", ".", "..")]
        is_hidden = any(part.startswith((".", "__MACOSX")) for part in parts)
        if parts and not is_hidden and not name.endswith("/"):
            members[PurePosixPath(*parts)] = member
    return members


def extract_members(
    archive: zipfile.ZipFile, members: dict[PurePosixPath, zipfile.ZipInfo], directory: Path
) -> dict[PurePosixPath, Path]:
    """Extract `members` of `archive` below `directory`, and return their output paths."""
    if len(members) > limits.MAX_ARCHIVE_MEMBERS:
        raise ScanError(
            f"the archive has {len(members):,} files; the limit is {limits.MAX_ARCHIVE_MEMBERS:,}"
        )
    # zipfile stops at each member's declared size.
    limits.check_decompressed_size(sum(member.file_size for member in members.values()))
    if any(member.flag_bits & _ENCRYPTED_FLAG for member in members.values()):
        raise ScanError("the archive is password-protected; extract it first")
    for name, member in members.items():
        member.filename = str(name)
    # extract() also removes drive letters, and writes a symbolic link as a regular file.
    return {name: Path(archive.extract(member, directory)) for name, member in members.items()}


@cache_by_file_stat
def _measure_gzip(file: BinaryIO) -> int:
    """Return the decompressed size, counted up to the limit, since the trailer can be wrong."""
    byte_count = 0
    with translate_decompression_errors(), gzip.GzipFile(fileobj=file) as stream:
        while byte_count <= limits.MAX_BYTES and (chunk := stream.read(_CHUNK_BYTE_COUNT)):
            byte_count += len(chunk)
    return byte_count
