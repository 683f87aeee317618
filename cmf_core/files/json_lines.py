"""JSON Lines, parsed by msgspec: an object a line, whose keys are the columns. Values become text, as in a CSV file."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, chain, islice
from operator import attrgetter
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa

from cmf_core.arrays.types import ArrowArray
from cmf_core.files.cells import tidy
from cmf_core.files.errors import FileError, warn
from cmf_core.files.names import check_names, clean_name
from cmf_core.files.options import ReadOptions
from cmf_core.files.rows import Rows, numbered
from cmf_core.files.text import Block, count_lines
from cmf_core.runtime.extras import import_extra
from cmf_core.tables.text import canonical_texts, simple_text

MOST_LEVELS = 100
_FIRST_EVENTS = 10_000  # which settle the columns, and which of them hold lists
_FLAT = str | int | float | bool | None
_STRING = rb'"(?:[^"\\]|\\.)*+"?'
_NO_BRACKETS = re.compile(_STRING + rb'|[^][{}"]+')
_NOT_FINITE = re.compile(rb"(%b)|(-?Infinity)|NaN" % _STRING)  # not JSON, but Python writes them


def read_json_lines(blocks: Iterator[Block], file: str, options: ReadOptions) -> Iterator[Rows]:
    head = [next(blocks)]
    while head[-1][0] - head[0][0] < _FIRST_EVENTS and (block := next(blocks, None)):
        head.append(block)
    events = list(islice((event for block in head for _, event in _by_line(*block, file)), _FIRST_EVENTS))
    if not (keys := options.names or list(dict.fromkeys(chain.from_iterable(events)))):
        raise FileError(f"{file} is empty")
    check_names(names := list(map(clean_name, keys)), file)
    listed = {key for event in events for key, value in event.items() if type(value) is list}
    decoder, late = _flat_decoder(keys, listed), f"in the first {_FIRST_EVENTS} lines"
    for first, data in chain(head, blocks):
        try:
            structs, numbers = decoder.decode_lines(data), np.arange(first, first + count_lines(data))
        except ValueError:
            structs = []
        if structs and len(structs) == len(numbers):
            columns = [list(map(attrgetter(field), structs)) for field in decoder.type.__struct_fields__]
        else:  # something is nested, new, blank or wrong, and only a line at a time tells where
            lines = dict(_by_line(first, data, file))
            if not options.names and (new := set().union(*lines.values()).difference(keys)):
                warn(f"{file}: the key {min(new)!r} is not {late}, and is left out; give the keys with --names A,B,C")
            numbers, columns = np.array([*lines]), [[event.get(key) for event in lines.values()] for key in keys]
            for key, values in zip(keys, columns, strict=True):
                if key not in listed and list in (types := list(map(type, values))):
                    cause = f"{key!r} holds a list, as it never does {late}; write it so from the start"
                    raise FileError(f"{file}, line {numbers[types.index(list)]}: {cause}")
        texts = [(_lists if key in listed else _texts)(columns[i], options) for i, key in enumerate(keys)]
        yield numbered(pa.table(texts, names), file, "line", numbers)


def _flat_decoder(keys: Sequence[str], listed: set[str]) -> Any:
    """For lines that have these keys and no other, and nothing nested. Structs take half the time of dictionaries."""
    msgspec = import_extra("msgspec", "files")
    fields = [(f"f{i}", _FLAT | list[_FLAT] if key in listed else _FLAT, None) for i, key in enumerate(keys)]
    # msgspec refuses to know a key that JSON escapes, so one that no file has stands in for it.
    spelled = {f"f{i}": f"\uffff{i}" if re.search(r'["\\\0-\x1f]', key) else key for i, key in enumerate(keys)}
    event = msgspec.defstruct("Event", fields, rename=spelled, forbid_unknown_fields=True, gc=False)
    return msgspec.json.Decoder(event)


def _by_line(first: int, data: bytes, file: str) -> Iterator[tuple[int, dict[str, Any]]]:
    decode = import_extra("msgspec", "files").json.Decoder(dict).decode
    for number, line in enumerate(data.split(b"\n"), first):
        if len(line) > MOST_LEVELS and _is_too_deep(line):
            raise FileError(f"{file}, line {number}: values are nested deeper than the limit of {MOST_LEVELS}")
        if b"NaN" in line or b"Infinity" in line:
            line = _NOT_FINITE.sub(lambda found: found[1] or (b'"%b"' % found[2] if found[2] else b"null"), line)
        try:
            if line.strip():
                yield number, decode(line)
        except ValueError as error:
            cause = "convert an array with: jq -c '.[]'" if line.lstrip().startswith(b"[") else error
            raise FileError(f"{file}, line {number}: a line must be one JSON object ({cause})") from None


def _is_too_deep(line: bytes) -> bool:
    brackets = _NO_BRACKETS.sub(b"", line) if line.count(b"[") + line.count(b"{") > MOST_LEVELS else b""
    return MOST_LEVELS + 1 in accumulate(1 if bracket in b"[{" else -1 for bracket in brackets)


def _lists(values: list[Any], options: ReadOptions) -> ArrowArray:
    cells = [value if type(value) is list else [] if value is None else [value] for value in values]
    return pa.ListArray.from_arrays([0, *accumulate(map(len, cells))], _texts([*chain.from_iterable(cells)], options))


def _texts(values: list[Any], options: ReadOptions) -> ArrowArray:
    return tidy(_as_text(values).cast(pa.string()), [*options.na, ""])


def _as_text(values: list[Any]) -> ArrowArray:
    """In JSON, 4.0 is the number 4, and so the label "4"."""
    with suppress(TypeError):
        return pa.array(values, pa.string())
    with suppress(ValueError, OverflowError):  # past 64 bits, or 53 beside a fraction
        if set(map(type, values)) <= {int, float, NoneType}:
            return canonical_texts(pa.array(values))
    return pa.array(map(_text, values), pa.string())


def _text(value: Any) -> str | None:
    if type(value) is float and value % 1:  # Python and Arrow write small and large numbers differently
        return repr(value) if 1e-4 <= abs(value) < 1e9 else str(pa.scalar(value).cast(pa.string()))
    with suppress(TypeError):
        return simple_text(value)
    return json.dumps(value, ensure_ascii=False)
