"""JSON Lines: an object a line, whose keys are the columns. Values become text, as in a CSV file."""

import json
import re
from collections.abc import Iterator
from itertools import accumulate, chain, islice
from typing import Any

import pyarrow as pa

from cmf_core._types import ArrowArray
from cmf_core.files.cells import tidy
from cmf_core.files.errors import FileError, warn
from cmf_core.files.names import check_names, clean_name
from cmf_core.files.options import ReadOptions
from cmf_core.files.rows import Rows, numbered
from cmf_core.files.text import Block
from cmf_core.tables.text import simple_text

MOST_LEVELS = 100
_FIRST_EVENTS = 10_000  # which settle the columns, and which of them hold lists
_NO_BRACKETS = re.compile(r'"(?:[^"\\]|\\.)*+"?|[^][{}"]+')


def read_json_lines(blocks: Iterator[Block], file: str, options: ReadOptions) -> Iterator[Rows]:
    parsed = _events(blocks, file)
    events = dict(islice(parsed, _FIRST_EVENTS))
    if not (keys := options.names or list(dict.fromkeys(chain.from_iterable(events.values())))):
        raise FileError(f"{file} is empty")
    check_names(names := list(map(clean_name, keys)), file)
    listed = {key for key in keys if any(type(event.get(key)) is list for event in events.values())}
    for batch in chain([events], iter(lambda: dict(islice(parsed, _FIRST_EVENTS)), {})):
        late = f"in the first {_FIRST_EVENTS} lines"
        if not options.names and (new := set().union(*batch.values()).difference(keys)):
            warn(f"{file}: the key {min(new)!r} is not {late}, and is left out; give the keys with --names A,B,C")
        columns = []
        for key in keys:
            values = [event.get(key) for event in batch.values()]
            if key not in listed and list in (types := list(map(type, values))):
                place = f"{file}, line {list(batch)[types.index(list)]}"
                raise FileError(f"{place}: {key!r} holds a list, as it never does {late}; write it so from the start")
            columns.append((_lists if key in listed else _texts)(values, options))
        yield numbered(pa.table(columns, names), file, "line", list(batch))


def _events(blocks: Iterator[Block], file: str) -> Iterator[tuple[int, dict[str, Any]]]:
    decode = json.JSONDecoder().raw_decode  # twice as fast as `loads`
    for first, data in blocks:
        for number, line in enumerate(map(str.strip, data.decode().split("\n")), first):
            if len(line) > MOST_LEVELS and _is_too_deep(line):
                raise FileError(f"{file}, line {number}: values are nested deeper than the limit of {MOST_LEVELS}")
            if not line:
                continue
            try:
                event, end = decode(line)
                if type(event) is not dict or end < len(line):
                    raise ValueError("it holds something else")
            except ValueError as error:
                cause = re.sub(r": line 1 column (\d+).*", r" at character \1", str(error))
                cause = "convert an array with: jq -c '.[]'" if line[0] == "[" else cause
                raise FileError(f"{file}, line {number}: a line must be one JSON object ({cause})") from None
            yield number, event


def _is_too_deep(line: str) -> bool:
    brackets = _NO_BRACKETS.sub("", line) if line.count("[") + line.count("{") > MOST_LEVELS else ""
    return MOST_LEVELS + 1 in accumulate(1 if bracket in "[{" else -1 for bracket in brackets)


def _lists(values: list[Any], options: ReadOptions) -> ArrowArray:
    cells = [value if type(value) is list else [] if value is None else [value] for value in values]
    return pa.ListArray.from_arrays([0, *accumulate(map(len, cells))], _texts([*chain.from_iterable(cells)], options))


def _texts(values: list[Any], options: ReadOptions) -> ArrowArray:
    texts = [value if type(value) is str else _text(value) for value in values]
    return tidy(pa.array(texts, pa.string()), [*options.na, ""])


def _text(value: Any) -> str | None:
    """As `canonical_texts` has it: in JSON, 4.0 is the number 4, and so the label "4"."""
    if type(value) is float and value % 1 > 0:  # Python and Arrow write small numbers differently
        return repr(value) if abs(value) >= 1e-4 else str(pa.scalar(value).cast(pa.string()))
    try:
        return str(value) if type(value) is int else simple_text(value)
    except TypeError:
        return json.dumps(value, ensure_ascii=False)
