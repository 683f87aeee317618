"""Every choice that a model made about its columns, as `fit` and `info` print them."""

from typing import Any

import numpy as np

from cmf_core.cli.sides import attributes_of
from cmf_core.tables.outcomes import positive_class

_IN_WORDS = {
    ".": "decimal point",
    ",": "decimal comma",
    "%s": "seconds",
    "ms": "milliseconds",
    "us": "microseconds",
    "ns": "nanoseconds",
    "days": "day numbers",
}
# An attribute's role, and what its terms are.
_PARTS = {
    "label": ("label", "labels"),
    "number": ("number", "bins"),
    "period": ("time", "bins"),
    "words": ("text", "words"),
    "vector": ("embedding", "dimensions"),
}


def column_facts(model: Any) -> dict[str, dict[str, Any]]:
    notations = {name: _IN_WORDS.get(notation, notation) for name, notation in model.notations_.items()}
    return {
        str(name): {"role": role, **({"written as": notations[name]} if name in notations else {})}
        for name, role in model.roles_.items()
    }


def side_facts(model: Any, sizes: bool = False) -> dict[str, dict[str, dict[str, Any]]]:
    """How a ranker reads each column that describes its items or users. Whole numbers may be read in two ways."""
    facts: dict[str, dict[str, dict[str, Any]]] = {}
    for side in "items", "users":
        for attribute in attributes_of(model, side):
            mode = attribute.mode
            role, counted = _PARTS[mode.part]
            column = facts.setdefault(side, {}).setdefault(str(mode.column), {})
            column["role"] = f"{column['role']} and {role}" if column else role
            if mode.notation is not None:
                column["written as"] = _IN_WORDS.get(mode.notation, mode.notation)
            if sizes:
                column[counted] = attribute.n_terms if mode.edges is None else mode.n_bins
    return facts


def task_facts(model: Any) -> dict[str, Any]:
    """What the model found besides roles."""
    if hasattr(model, "classes_"):
        positive = positive_class(model.classes_.tolist())
        return {} if positive is None else {"scored class": str(model.classes_[positive])}
    if hasattr(model, "mode_"):
        goal = (model.goal or {}).items()
        return {
            "ranks": model.mode_,
            "user": model.user_,
            "time": model.time_,
            "order": model.order,
            "goal": [f"{name}={','.join(map(str, np.atleast_1d(labels)))}" for name, labels in goal],
            "attributes": model.attributes_,
            "contexts": model.contexts_,
            "repeats": "yes" if model.repeats_ else "no",
        }
    return {}


def summary(model: Any) -> str:
    sides, facts = side_facts(model), task_facts(model)
    if "items" in sides:
        facts["attributes"] = _with_roles(sides["items"])
    facts["users' attributes"] = _with_roles(sides.get("users", {}))
    choices = [
        f"; {name}: {', '.join(map(str, value)) if isinstance(value, list) else value}"
        for name, value in facts.items()
        if value not in (None, [])
    ]
    columns = ", ".join(_with_roles(column_facts(model)))
    return f"{model.kind} of {model.n_events_:,} events, from {columns}{''.join(choices)}"


def _with_roles(columns: dict[str, dict[str, Any]]) -> list[str]:
    return [
        name + "".join(f" ({value})" for value in facts.values() if value != "label") for name, facts in columns.items()
    ]
