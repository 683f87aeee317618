"""Every choice that a model made about its columns, as `fit` and `info` print them."""

from typing import Any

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


def column_facts(model: Any) -> dict[str, dict[str, Any]]:
    notations = {name: _IN_WORDS.get(notation, notation) for name, notation in model.notations_.items()}
    return {
        str(name): {"role": role, **({"written as": notations[name]} if name in notations else {})}
        for name, role in model.roles_.items()
    }


def task_facts(model: Any) -> dict[str, Any]:
    """What the model found besides roles."""
    if hasattr(model, "classes_"):
        positive = positive_class(model.classes_.tolist())
        return {} if positive is None else {"scored class": str(model.classes_[positive])}
    if hasattr(model, "mode_"):
        return {
            "ranks": model.mode_,
            "user": model.user_,
            "time": model.time_,
            "attributes": model.attributes_,
            "contexts": model.contexts_,
            "repeats": "yes" if model.repeats_ else "no",
        }
    return {}


def summary(model: Any) -> str:
    columns = [
        name + "".join(f" ({value})" for value in facts.values() if value != "label")
        for name, facts in column_facts(model).items()
    ]
    choices = [
        f"; {name}: {', '.join(map(str, value)) if isinstance(value, list) else value}"
        for name, value in task_facts(model).items()
        if value not in (None, [])
    ]
    return f"{model.kind} of {model.n_events_:,} events, from {', '.join(columns)}{''.join(choices)}"
