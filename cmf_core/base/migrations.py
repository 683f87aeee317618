"""Bringing the documents of earlier formats up to date. See docs/model-files.md."""

from decimal import Decimal, InvalidOperation
from itertools import pairwise
from typing import Any

import numpy as np

from cmf_core._types import Document
from cmf_core.tables import epochs


def command_notes(metadata: dict[str, Any]) -> dict[str, Any]:
    """How `cmf-core fit` read its file. In a model from Python, the key may hold something of the user's own."""
    notes = metadata.get("command_line")
    return notes if isinstance(notes, dict) else {}


def from_format_1(document: Document) -> None:
    encoder, notes = document["fitted"]["encoder"], command_notes(document["metadata"])
    encoder.setdefault("separators", {})
    # The commands kept each column's notation in their own notes, and Python read every number as whole seconds.
    notations = {**notes.get("habits", {})}
    for name, unit in notes.get("time_units", {}).items():
        notations[name] = epochs.DAYS if unit == "days" else epochs.SECONDS
    for mode in encoder["modes"]:
        if mode["part"] == "period" and len(mode["edges"]) and not epochs.are_on_calendar(mode["edges"]):
            notations[mode["column"]], mode["edges"] = epochs.SECONDS, np.ceil(mode["edges"])
    for mode in encoder["modes"]:
        notation = notations.get(mode["column"])
        fits = mode["part"] != "label" and (notation in (".", ",")) == (mode["part"] == "number")
        mode["notation"] = notation if fits else None
        _spell_out_decimals(mode["labels"])


def _spell_out_decimals(labels: Document) -> None:
    """Format 1 wrote zero and small decimals with an exponent, as 0E-9."""
    labels["hashed_as"], data, offsets = {}, labels["utf8"].tobytes(), labels["offsets"]
    if not labels["kind"].startswith("decimal") or b"E" not in data:
        return
    texts = [data[start:stop].decode() for start, stop in pairwise(offsets)]
    taken = set(texts)
    for number, text in enumerate(texts):
        try:
            plain = f"{Decimal(text):f}" if "E" in text and len(text) < 90 and len(text.partition("E")[2]) < 4 else text
        except InvalidOperation:
            continue
        plain = plain.rstrip("0").rstrip(".") if "." in plain and plain != text else plain
        if plain not in taken:
            taken.add(plain)
            labels["hashed_as"][plain], texts[number] = text, plain
    encoded = [text.encode() for text in texts]
    labels["utf8"] = np.frombuffer(b"".join(encoded), np.uint8)
    labels["offsets"] = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
