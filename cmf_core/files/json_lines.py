"""JSON Lines: an object a line, whose keys are the columns. Values become text, as in a CSV file."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from cmf_core._types import ArrowArray
from cmf_core.files.cells import text_cells, tidy
from cmf_core.files.errors import FileError, warn
from cmf_core.files.header import clean_name
from cmf_core.files.options import ReadOptions
from cmf_core.files.rows import Origin, Rows
from cmf_core.files.text import Text
from cmf_core.tables.arrays import to_arrow
from cmf_core.tables.text import LARGEST_EXACT

_FIRST_EVENTS = 10_000  # which settle the columns, and which of them hold lists


def read_json_lines(text: Text, options: ReadOptions) -> Iterator[Rows]:
    first = [event for _, event in _events(text.peek(_FIRST_EVENTS), text.line, text.name)]
    keys = options.names or list(dict.fromkeys(key for event in first for key in event))
    if not keys:
        raise FileError(f"{text.name} is empty")
    listed = {key: any(type(event.get(key)) is list for event in first) for key in keys}
    for numbers, block in text.blocks():
        numbered = list(_events(block.decode().split("\n"), numbers.start, text.name))
        if not options.names and (late := set().union(*(event for _, event in numbered)) - listed.keys()):
            warn(
                f"{text.name}: the key {min(late)!r} is not in the first {_FIRST_EVENTS} lines, and is left out; "
                "give the keys to read with --names A,B,C"
            )
        columns = [_column(numbered, key, listed[key], text.name, options) for key in keys]
        origin = Origin(text.name, "line", np.array([number for number, _ in numbered], np.int64))
        yield Rows(pa.table(columns, names=[clean_name(key) for key in keys]), [origin])


def _number_text(text: str) -> str:
    """In JSON, 4.0 is the number 4, and so the label "4"."""
    number = float(text)
    return str(int(number)) if number.is_integer() and abs(number) <= LARGEST_EXACT else text


_DECODER = json.JSONDecoder(parse_float=_number_text, parse_constant=lambda name: None if name == "NaN" else name)


def _events(lines: list[str], first: int, file: str) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(lines, first):
        if not line.strip():
            continue
        try:
            event = _DECODER.decode(line)
        except (ValueError, RecursionError) as error:
            event = error
        if type(event) is not dict:
            cause = f"{event.msg} at character {event.colno}" if isinstance(event, json.JSONDecodeError) else ""
            if line.lstrip().startswith("["):
                cause = "convert an array with: jq -c '.[]'"
            raise FileError(f"{file}, line {number}: a line must be one JSON object" + (cause and f" ({cause})"))
        yield number, event


def _column(
    numbered: list[tuple[int, dict[str, Any]]], key: str, listed: bool, file: str, options: ReadOptions
) -> ArrowArray:
    values = [event.get(key) for _, event in numbered]
    if listed:
        cells = [value if type(value) is list else [] if value is None else [value] for value in values]
        members = tidy(text_cells([_text(member) for cell in cells for member in cell]), options.na)
        return pa.ListArray.from_arrays(to_arrow(np.cumsum([0, *map(len, cells)], dtype=np.int32)), members)
    if list in set(map(type, values)):
        number = next(number for number, event in numbered if type(event.get(key)) is list)
        raise FileError(
            f"{file}, line {number}: {key!r} holds a list, as it does nowhere in the first {_FIRST_EVENTS} lines; "
            "write it as a list from the start"
        )
    return tidy(text_cells([value if type(value) is str else _text(value) for value in values]), options.na)


def _text(value: Any) -> str:
    if value is None or type(value) is str:
        return value or ""
    return str(value) if type(value) is int else json.dumps(value, ensure_ascii=False)
