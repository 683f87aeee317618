"""A stream of bytes as UTF-8 with Unix line ends, in blocks of whole lines."""

import io
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from cmf_core._extras import import_extra
from cmf_core.files.errors import FileError, warn

BLOCK_CHARACTERS = 1 << 21
HEAD_BYTES = 1 << 20

# Code page 1250 is left out: on a few accents it cannot be told from the far commoner 1252.
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-32")
_CODE_PAGES = ("cp1251", "cp1252", "cp1253", "cp1255", "cp1256", "cp932", "cp949", "gb18030", "big5")


class Text:
    def __init__(self, stream: IO[bytes], name: str, encoding: str | None) -> None:
        buffered: Any = io.BufferedReader(stream, HEAD_BYTES)
        self.name, self.encoding = name, encoding or _detect_encoding(buffered.peek(), name)
        self.line = 1  # the number of the next line
        self._text = io.TextIOWrapper(buffered, self.encoding, "surrogateescape")
        self._put_back = io.BytesIO()

    def read_line(self) -> str:
        """The next line, or "" at the end."""
        line = self._put_back.readline() or self._decoded(0)
        self.line += 1
        return line.decode()

    def skip(self, n_lines: int) -> None:
        for _ in range(n_lines):
            if not self.read_line():
                break

    def peek(self, n_lines: int) -> list[str]:
        """The next lines, which stay unread."""
        first = self.line
        lines = [line for _ in range(n_lines) if (line := self.read_line())]
        self._put_back, self.line = io.BytesIO("".join(lines).encode() + self._put_back.read()), first
        return lines

    def blocks(self) -> Iterator[tuple[range, bytes]]:
        """Line numbers and their lines, each of which has its line end."""
        while True:
            first, held = self.line, self._put_back.read()
            self.line += held.count(b"\n")
            fresh = self._decoded(BLOCK_CHARACTERS)
            self.line += count_byte(fresh, "\n")
            if self.line == first:
                return
            yield range(first, self.line), held + fresh

    def _decoded(self, n_characters: int) -> bytes:
        try:
            text = self._text.read(n_characters) + self._text.readline()
            text = text.removeprefix("\ufeff").replace("\n\ufeff", "\n")  # each of several joined files may have a BOM
            return (text if not text or text.endswith("\n") else text + "\n").encode()
        except UnicodeError as error:
            # A byte that cannot be decoded becomes a lone surrogate, and so fails here, where its line is known.
            line = self.line + (text.count("\n", 0, error.start) if isinstance(error, UnicodeEncodeError) else 0)
            raise FileError(
                f"{self.name}, line {line}: the text is not {self.encoding}; name its encoding, as in --encoding cp1252"
            ) from None


def count_byte(data: bytes, character: str) -> int:
    """Several times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))


def _detect_encoding(head: bytes, name: str) -> str:
    candidates = ("ascii", *_UNICODE, *_CODE_PAGES)
    detect = import_extra("chardet", "files").detect
    found = detect(head, max_bytes=HEAD_BYTES, include_encodings=candidates, compat_names=False)
    encoding: str | None = found["encoding"]
    if encoding is None:
        raise FileError(
            f"{name} does not look like text ({found['mime_type']}); say what it is, as in --format parquet, "
            "--format csv.gz or --encoding utf-8"
        )
    if encoding in _CODE_PAGES:
        warn(f"{name} is not UTF-8, and is read as {encoding}; if that is wrong, give --encoding")
    return "utf-8" if encoding == "ascii" else encoding
