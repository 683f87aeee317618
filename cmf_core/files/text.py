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
        head = stream.read(HEAD_BYTES)
        self.name, self.encoding = name, encoding or _detect_encoding(head, name)
        self.line = 1  # the number of the next line
        self._text = io.TextIOWrapper(_Rejoined(head, stream), self.encoding, "surrogateescape")
        self._put_back = io.BytesIO()

    def read_line(self) -> str:
        """The next line, or "" at the end."""
        line = self._put_back.readline() or self._decoded(0)
        self.line += 1
        return line.decode()

    def peek(self, n_lines: int) -> list[str]:
        """The next lines, which stay unread."""
        first = self.line
        lines = [line for _ in range(n_lines) if (line := self.read_line())]
        self._put_back, self.line = io.BytesIO("".join(lines).encode() + self._put_back.read()), first
        return lines

    def blocks(self) -> Iterator[tuple[range, bytes]]:
        """Line numbers and their lines, each of which has its line end."""
        while block := self._put_back.read() or self._decoded(BLOCK_CHARACTERS):
            first = self.line
            self.line += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
            yield range(first, self.line), block

    def _decoded(self, n_characters: int) -> bytes:
        try:
            text = self._text.read(n_characters) + self._text.readline()
            text = text.removeprefix("\ufeff")
            return (text if not text or text.endswith("\n") else text + "\n").encode()
        except UnicodeError as error:
            # A byte that cannot be decoded becomes a lone surrogate, and so fails here, where its line is known.
            line = self.line + (text.count("\n", 0, error.start) if isinstance(error, UnicodeEncodeError) else 0)
            raise FileError(
                f"{self.name}, line {line}: the text is not {self.encoding}; name its encoding, as in --encoding cp1252"
            ) from None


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


class _Rejoined(io.BufferedIOBase):
    """A stream with the bytes that were taken from it in front again. Closing it leaves the stream open."""

    name = ""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def read(self, size: Any = -1) -> bytes:
        return self._head.read(size) or self._rest.read(size)

    read1 = read
