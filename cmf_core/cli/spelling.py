"""Warnings of labels that a file probably does not mean as they stand."""

import re
import unicodedata
from collections.abc import Callable, Iterable

import pyarrow.compute as pc

from cmf_core.files.errors import warn
from cmf_core.tables.numbering import is_text
from cmf_core.tables.patterns import SAMPLED_CELLS
from cmf_core.tables.source import Column


def warn_of_respellings(column: Column, kind: str, remedy: str) -> None:
    """Point out a word that was typed in two ways, as "Yes" and "yes." are."""
    if not (column.source.untyped and is_text(column.kind)):
        return
    seen: dict[str, str] = {}
    for text in pc.unique(column.sample(SAMPLED_CELLS)).to_pylist():
        word = unicodedata.normalize("NFKC", text).casefold().rstrip(".")
        if word.replace(" ", "").isalpha() and seen.setdefault(word, text) != text:
            warn(column.describe(None, f"holds {seen[word]!r} and {text!r}, which are two {kind}; {remedy}"))
            return


def warn_of_unsplit(column: Column, labels: Callable[[], Iterable[object]]) -> None:
    """Point out a cell that is no label, but a list of labels. A model from Python knows no separators."""
    texts = pc.unique(column.sample(SAMPLED_CELLS)).to_pylist() if is_text(column.kind) else []
    lists = {text: parts for text in texts if len(parts := re.split(" *([|,;]) *", text)) > 1}
    known = set(map(str, labels())) if lists else ()
    for text, (first, mark, *_) in lists.items():
        if text not in known and first in known:
            remedy = f"to split cells, give --multi '{column.name}={mark}'"
            warn(f"{text!r} is no label of the model, but {first!r} is; {remedy}")
            return
