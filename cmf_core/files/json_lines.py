"""JSON Lines: an object a line, whose keys are the columns. Values become text, as in a CSV file.

Arrow parses the blocks whose values keep their types. The standard library takes the others, and names a bad line.
"""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from cmf_core._types import ArrowArray
from cmf_core.files.cells import text_cells, tidy, without
from cmf_core.files.errors import FileError, warn
from cmf_core.files.names import clean_name
from cmf_core.files.options import ReadOptions
from cmf_core.files.rows import Origin, Rows
from cmf_core.files.text import Text
from cmf_core.tables.arrays import combined, to_arrow
from cmf_core.tables.text import canonical_texts, simple_text

Numbered = tuple[int, dict[str, Any]]  # a line's number and its event

_FIRST_EVENTS = 10_000  # which settle the columns, and which of them hold lists
_ARROW_TYPES = {
    frozenset(): pa.string(),
    frozenset([str]): pa.string(),
    frozenset([bool]): pa.bool_(),
    frozenset([int]): pa.int64(),
    frozenset([float]): pa.float64(),
    frozenset([int, float]): pa.float64(),
}


def read_json_lines(text: Text, options: ReadOptions) -> Iterator[Rows]:
    first = [event for _, event in _events(text.peek(_FIRST_EVENTS), text.line, text.name)]
    keys = options.names or list(dict.fromkeys(key for event in first for key in event))
    if not keys:
        raise FileError(f"{text.name} is empty")
    names, listed = [clean_name(key) for key in keys], {key for key in keys if _has_lists(first, key)}
    types = {key: _arrow_type([event.get(key) for event in first], key in listed) for key in keys}
    schema = None if None in types.values() else pa.schema(types)
    yield Rows(_table([_column([], key, key in listed, "") for key in keys], names, options), [_origin(text, [])])
    for numbers, block in text.blocks():
        if schema is not None and (columns := _parse_regular(block, len(numbers), schema, options)):
            yield Rows(_table(columns, names, options), [Origin(text.name, "line", numbers)])
            continue
        numbered = list(_events(block.decode().split("\n"), numbers.start, text.name))
        if not options.names and (late := set().union(*(event for _, event in numbered)).difference(keys)):
            warn(
                f"{text.name}: the key {min(late)!r} is not in the first {_FIRST_EVENTS} lines, and is left out; "
                "give the keys to read with --names A,B,C"
            )
        columns = [_column(numbered, key, key in listed, text.name) for key in keys]
        yield Rows(_table(columns, names, options), [_origin(text, numbered)])


def _origin(text: Text, numbered: list[Numbered]) -> Origin:
    return Origin(text.name, "line", np.array([number for number, _ in numbered], np.int64))


def _has_lists(events: list[dict[str, Any]], key: str) -> bool:
    return any(type(event.get(key)) is list for event in events)


def _arrow_type(values: list[Any], listed: bool) -> pa.DataType | None:
    if listed:
        member = _arrow_type([member for value in values if type(value) is list for member in value], False)
        return None if member is None else pa.list_(member)
    return _ARROW_TYPES.get(frozenset(type(value) for value in values if value is not None))


def _parse_regular(block: bytes, n_lines: int, schema: pa.Schema, options: ReadOptions) -> list[ArrowArray] | None:
    """The columns, if every line is an object with values of the types that the first ones had."""
    if not block.startswith(b"{") or block.count(b"\n{") != n_lines - 1:
        return None
    reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(block))
    parsing = pyarrow.json.ParseOptions(
        explicit_schema=schema, unexpected_field_behavior="ignore" if options.names else "error"
    )
    try:
        table = pyarrow.json.read_json(pa.BufferReader(block), reading, parsing)
        return [_as_texts(combined(column)) for column in table.columns] if len(table) == n_lines else None
    except ValueError:
        return None


def _as_texts(column: ArrowArray) -> ArrowArray:
    if pa.types.is_list(column.type):
        return pa.ListArray.from_arrays(column.offsets, _as_texts(column.values))
    return without(canonical_texts(column).cast(pa.string()), [""])


def _table(columns: list[ArrowArray], names: list[str], options: ReadOptions) -> pa.Table:
    tidied = [
        pa.ListArray.from_arrays(column.offsets, tidy(column.values, options.na))
        if pa.types.is_list(column.type)
        else tidy(column, options.na)
        for column in columns
    ]
    return pa.table(tidied, names=names)


def _events(lines: list[str], first: int, file: str) -> Iterator[Numbered]:
    for number, line in enumerate(lines, first):
        if not line.strip():
            continue
        try:
            event = json.loads(line)
        except (ValueError, RecursionError) as error:
            event = error
        if type(event) is not dict:
            cause = f"{event.msg} at character {event.colno}" if isinstance(event, json.JSONDecodeError) else ""
            if line.lstrip().startswith("["):
                cause = "convert an array with: jq -c '.[]'"
            raise FileError(f"{file}, line {number}: a line must be one JSON object" + (cause and f" ({cause})"))
        yield number, event


def _column(numbered: list[Numbered], key: str, listed: bool, file: str) -> ArrowArray:
    values = [event.get(key) for _, event in numbered]
    if listed:
        cells = [value if type(value) is list else [] if value is None else [value] for value in values]
        members = text_cells([_text(member) for cell in cells for member in cell])
        return pa.ListArray.from_arrays(to_arrow(np.cumsum([0, *map(len, cells)], dtype=np.int32)), members)
    if list in set(map(type, values)):
        number = next(number for number, event in numbered if type(event.get(key)) is list)
        raise FileError(
            f"{file}, line {number}: {key!r} holds a list, as it does nowhere in the first {_FIRST_EVENTS} lines; "
            "write it as a list from the start"
        )
    return text_cells([value if type(value) is str else _text(value) for value in values])


def _text(value: Any) -> str:
    """As `canonical_texts` has it: in JSON, 4.0 is the number 4, and so the label "4"."""
    try:
        return simple_text(value) or ""
    except TypeError:
        text = json.dumps(value, ensure_ascii=False)
        if type(value) is float and "e-" in text:  # Python and Arrow write exponents differently
            return str(canonical_texts(to_arrow(np.array([value])))[0].as_py())
        return text
