"""A stream of bytes as UTF-8 with Unix line ends, in blocks of whole lines."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np

from cmf_core.files.errors import FileError, warn
from cmf_core.files.options import ReadOptions
from cmf_core.runtime.extras import import_extra

Block = tuple[int, bytes]  # a line's number, and the lines from there

LONGEST_LINE = 16_000_000
BLOCK_CHARACTERS = 1 << 21
_HEAD_BYTES = 1 << 20
# Code page 1250 is left out: on a few accents it cannot be told from the far commoner 1252.
_CODE_PAGES = ("cp1251", "cp1252", "cp1253", "cp1255", "cp1256", "cp932", "cp949", "gb18030", "big5")
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-32", *_CODE_PAGES)


def read_blocks(stream: Any, file: str, options: ReadOptions) -> Iterator[Block]:
    """The lines after `options.skip`."""
    buffered = io.BufferedReader(stream, _HEAD_BYTES)
    encoding = options.encoding or _detect_encoding(buffered.peek(), file)
    with io.TextIOWrapper(buffered, encoding, "surrogateescape") as reader:
        yield from _blocks(reader, file, options.skip or 0)


def _blocks(reader: io.TextIOWrapper, file: str, skip: int) -> Iterator[Block]:
    first = 1
    while text := reader.read(BLOCK_CHARACTERS) + reader.readline(LONGEST_LINE + 1):
        text = text.removeprefix("\ufeff").replace("\n\ufeff", "\n")  # each of several joined files may have a BOM
        try:
            data = (text if text.endswith("\n") else text + "\n").encode()
        except UnicodeEncodeError as error:  # a byte that could not be decoded has become a lone surrogate
            line = first + text.count("\n", 0, error.start)
            raise FileError(f"{file}, line {line}: the text is not {reader.encoding}; give its --encoding") from None
        end = first + count_lines(data)
        if len(data) - data.rfind(b"\n", 0, -1) - 2 > LONGEST_LINE:
            raise FileError(f"{file}, line {end - 1}: the line is longer than the limit of {LONGEST_LINE:,} bytes")
        if (skipped := max(skip + 1 - first, 0)) < end - first:
            yield first + skipped, data.split(b"\n", skipped)[-1]
        first = end


def count_lines(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))  # several times as fast as `count`


def _detect_encoding(head: bytes, file: str) -> str:
    detect = import_extra("chardet", "files").detect
    encoding = detect(head, max_bytes=_HEAD_BYTES, include_encodings=_ENCODINGS, compat_names=False)["encoding"]
    if encoding is None:
        raise FileError(f"{file} does not look like text; give --format, as in parquet or csv.gz, or --encoding")
    if encoding in _CODE_PAGES:
        warn(f"{file} is not UTF-8, and is read as {encoding}; if that is wrong, give --encoding")
    return "utf-8" if encoding == "ascii" else str(encoding)
