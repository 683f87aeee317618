"""A label's canonical text, which is what makes 1, 1.0 and "1" the same label. Stored models depend on it."""

import re
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cmf_core.arrays.types import Array, ArrowArray
from cmf_core.tables.arrays import is_valid, to_arrow, to_floats
from cmf_core.tables.numbering import is_text

TEXT = pa.large_string()
LARGEST_EXACT = 2**53
_MANTISSA_BITS = {16: 11, 32: 24, 64: 53}


def canonical_texts(values: ArrowArray) -> ArrowArray:
    """The text of each value, and null for a missing one."""
    kind, types = values.type, pa.types
    if kind == TEXT:
        values.validate(full=True)  # bytes that are not UTF-8 would make a model that cannot be opened again
        return values
    if types.is_floating(kind):
        return _float_texts(values)
    if types.is_timestamp(kind) and kind.tz is not None:
        values = values.cast(pa.timestamp(kind.unit, "UTC"))
    if types.is_timestamp(kind) or types.is_time(kind) or types.is_decimal(kind):
        texts = values.cast(TEXT)
        if types.is_decimal(kind) and pc.any(pc.match_substring(texts, "E")).as_py():
            texts = pa.array([text and f"{Decimal(text):f}" for text in texts.to_pylist()], TEXT)
        # Trailing zeros tell only of the unit or the scale.
        return pc.replace_substring_regex(texts, r"(?:(\.\d*[1-9])|\.)0*(Z?)$", r"\1\2")
    if types.is_duration(kind):
        return values.cast(pa.duration("ns")).cast(TEXT)
    if is_text(kind) or types.is_integer(kind) or types.is_boolean(kind) or types.is_date(kind) or types.is_null(kind):
        return values.cast(TEXT)
    raise TypeError(f"values of type {kind} cannot be labels")


def check_exact(numbers: Array, width: int) -> None:
    """Refuse floats of `width` bits that are too large to keep neighbouring ids apart."""
    bits = _MANTISSA_BITS[width]
    if (too_large := np.abs(numbers) >= 2**bits + (width == 64) * 2).any():
        raise ValueError(
            f"the float{width} {numbers[too_large][0]} is past 2^{bits}, where such floats no longer tell ids apart; "
            "read ids as integers or text, and give a quantity the role 'number'"
        )


def _float_texts(values: ArrowArray) -> ArrowArray:
    numbers = to_floats(values)
    check_exact(numbers, values.type.bit_width)
    whole = numbers == np.floor(numbers)
    texts = to_arrow(np.where(whole, numbers, 0).astype(np.int64), whole).cast(TEXT)
    fractional = ~whole & ~np.isnan(numbers)
    if not fractional.any():
        return texts
    narrow = values.type != pa.float64()
    return pc.coalesce(texts, to_arrow(numbers.astype(np.float32) if narrow else numbers, fractional).cast(TEXT))


def simple_text(value: Any) -> str | None:
    """`canonical_texts` for one common Python value. Raises TypeError for any other."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, int | np.integer) and not isinstance(value, np.timedelta64):
        return str(int(value))
    if value is None or (isinstance(value, float) and value != value):
        return None
    if isinstance(value, float) and value.is_integer() and abs(value) <= LARGEST_EXACT:
        return str(int(value))
    raise TypeError


def restore_type(texts: ArrowArray, kind: str) -> ArrowArray:
    """Texts as values of the type that `kind` names, or of a wider one. They stay text unless all come back whole."""
    target = parse_kind(kind)
    numeric = is_number(target)
    for attempt in [] if is_text(target) else [target, pa.int64(), pa.float64()] if numeric else [target]:
        try:
            values = texts.cast(attempt)
            if canonical_texts(values).equals(texts):
                return values
        except ValueError, NotImplementedError:
            continue
    return texts


def parse_kind(kind: str) -> pa.DataType:
    """The Arrow type that prints as `kind`; text if there is no such type."""
    if zoned := re.fullmatch(r"timestamp\[(s|ms|us|ns), tz=(.+)]", kind):
        return pa.timestamp(*zoned.groups())
    if decimal := re.fullmatch(r"decimal128\((\d+), (\d+)\)", kind):
        return pa.decimal128(*map(int, decimal.groups()))
    try:
        return pa.type_for_alias(kind)
    except ValueError:
        return TEXT


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def has_fractions(numbers: Array) -> bool:
    """Infinity counts as one: it is no id either."""
    return bool(((np.floor(numbers) < numbers) | np.isinf(numbers)).any())


def missing_at(texts: ArrowArray) -> int | None:
    """Where the missing label stands among distinct texts."""
    return int(np.argmin(is_valid(texts))) if texts.null_count else None
