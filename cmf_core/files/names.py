"""Column names, which match in any letter case and with any spaces around them."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from cmf_core.files.errors import FileError

MOST_COLUMNS = 4096


def clean_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip()


def folded(name: str) -> str:
    return clean_name(name).casefold()


def respell(names: Sequence[str], spellings: Iterable[str]) -> list[str]:
    """The names, each in the given spelling that differs from it, and from no other, only in case and spacing."""
    counts = Counter(map(folded, names))
    wanted = {folded(spelling): spelling for spelling in reversed(list(spellings))}
    return [wanted.get(folded(name), name) if counts[folded(name)] == 1 else name for name in names]


def check_names(names: Sequence[str], place: str) -> None:
    if len(names) > MOST_COLUMNS:
        raise FileError(f"{place}: {len(names):,} columns are more than the limit of {MOST_COLUMNS:,}")
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise FileError(f"{place}: {count} columns are named {name!r}; rename them with --skip 1 --names A,B,C")
