"""From the names that a user gives to streams of bytes: patterns, standard input and compression."""

import bz2
import glob
import gzip
import lzma
import os
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import IO, Any

import pyarrow as pa

from cmf_core.files.errors import FileError

STANDARD_INPUT = "-"
PARQUET = ("parquet", "pq", "parq")
WORKBOOKS = ("xlsx", "xlsm", "xls", "ods")
JSON_LINES = ("jsonl", "ndjson", "json")


def _only_member(stream: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(stream)
    members = [info for info in archive.infolist() if not info.is_dir() and not info.filename.startswith("__MACOSX/")]
    if len(members) != 1:
        raise zipfile.BadZipFile(f"it holds {len(members)} files; unpack it, and name the one to read")
    return archive.open(members[0])


_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    "gz": gzip.open,
    "bz2": bz2.open,
    "xz": lzma.open,
    "zst": lambda stream: pa.CompressedInputStream(stream, "zstd"),
    "lz4": lambda stream: pa.CompressedInputStream(stream, "lz4"),
    "zip": _only_member,
}
_DAMAGE = (EOFError, OSError, NotImplementedError, lzma.LZMAError, zlib.error, zipfile.BadZipFile, pa.ArrowException)


def matching_files(pattern: str) -> list[str]:
    """A name that exists is never a pattern."""
    if pattern == STANDARD_INPUT or os.path.exists(pattern):
        return [pattern]
    return sorted(filter(os.path.isfile, glob.glob(os.path.expanduser(pattern), recursive=True)))


def expand(patterns: Sequence[str]) -> list[str]:
    for pattern in patterns:
        if os.path.isdir(pattern):
            raise FileError(f"{pattern} is a folder; name its files, as in '{os.path.join(pattern, '*.parquet')}'")
        if not matching_files(pattern):
            raise FileError(f"{pattern}: no such file")
    return [path for pattern in patterns for path in matching_files(pattern)]


def display_name(path: str) -> str:
    return "standard input" if path == STANDARD_INPUT else os.fsencode(path).decode(errors="replace")


def endings(path: str, stated: str | None = None) -> tuple[str, str | None]:
    """The format's ending and the compression's: ("csv", "gz") for events.csv.gz."""
    parts = (stated.split(".") if stated else os.path.basename(path).split(".")[1:]) or [""]
    *earlier, last = (part.lower() for part in parts)
    return (earlier[-1] if earlier else "", last) if last in _DECOMPRESSORS else (last, None)


@contextmanager
def open_bytes(path: str, compression: str | None, rewindable: bool) -> Iterator[IO[bytes]]:
    """A file's content. Whatever the libraries make of damage to it, while it is open, becomes a FileError."""
    with ExitStack() as stack:
        stream = sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(open(path, "rb"))
        try:
            if compression:
                stream = stack.enter_context(_DECOMPRESSORS[compression](stream))
            if rewindable and (compression or not stream.seekable()):
                copy = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(stream, copy)
                copy.seek(0)
                stream = copy
            yield stream
        except _DAMAGE as error:
            raise FileError(f"cannot read {display_name(path)}: {error}") from None
