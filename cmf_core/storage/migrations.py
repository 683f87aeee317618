"""Bringing the documents of earlier formats up to date. See docs/model-files.md."""

from decimal import Decimal, InvalidOperation
from itertools import pairwise
from typing import Any

import numpy as np

from cmf_core.arrays.types import Document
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
        mode["notation"], mode["width"] = notation if fits else None, 0
        _spell_out_decimals(mode["labels"])
    if "scores" in document["fitted"]:
        _estimator_from_format_1(document["fitted"])


def _estimator_from_format_1(fitted: Document) -> None:
    """It read no raw numbers or terms and kept no events, and its second stage had one importance of its own."""
    fitted.update(most_weight=0.0, replay_buffer=None, attribute_numbers=[])
    fitted["space"].update(quantities={}, term_weights={})
    for score in fitted["scores"]:
        by_flattening, adjustment = score["importances"][:-1].copy(), score["importances"][-1]
        by_flattening[score["leading"]] += adjustment / len(score["leading"])
        score.update(numbered=[], importances=by_flattening)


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
