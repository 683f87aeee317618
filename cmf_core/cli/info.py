"""`cmf-core info`: facts about this build or a model. The two need different imports, so each has its own."""

import argparse
import json
import platform
from typing import Any

_LISTED = 12  # of a model's classes or terms
_NOTES = {"weight": "weight", "unused": "not used", "na": "missing values"}


def run(arguments: argparse.Namespace) -> None:
    facts = _build_facts() if arguments.model is None else _model_facts(arguments.model)
    print(json.dumps(facts, indent=2) if arguments.json else "\n".join(_lines(facts)))


def _build_facts() -> dict[str, Any]:
    import numpy as np
    import pyarrow as pa
    import scipy.linalg  # loads SciPy's BLAS
    from threadpoolctl import threadpool_info

    import cmf_core
    from cmf_core import native
    from cmf_core.runtime.threads import thread_count, usable_cores

    openmp = native.runtime.openmp_version()
    blas = [library for library in threadpool_info() if library["user_api"] == "blas"]
    return {
        "cmf-core": cmf_core.__version__,
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "OpenMP": f"yes ({openmp})" if openmp else "no",
        "threads": thread_count(None),
        "usable cores": usable_cores(),
        "instruction set": native.current_path(),
        "instruction sets available": native.available_paths(),
        "BLAS": sorted(set(map(_describe_blas, blas)))
        or [scipy.show_config("dicts")["Build Dependencies"]["blas"]["name"]],
        "NumPy": np.__version__,
        "SciPy": scipy.__version__,
        "PyArrow": pa.__version__,
    }


def _describe_blas(library: dict[str, Any]) -> str:
    return " ".join(str(library[key]) for key in ("internal_api", "version", "architecture") if library.get(key))


def _model_facts(path: str) -> dict[str, Any]:
    from cmf_core.cli.choices import column_facts, side_facts, task_facts
    from cmf_core.cli.classes import class_texts
    from cmf_core.models.loading import load
    from cmf_core.storage.migrations import command_notes

    model = load(path)
    notes = command_notes(model.metadata)
    facts: dict[str, Any] = {"model": model.kind, "events": model.n_events_}
    if notes.get("target") is not None:
        facts["target"] = notes["target"]
    if hasattr(model, "classes_"):
        facts["classes"] = class_texts(model)
    facts |= task_facts(model)
    labels = model.labels_
    counts = dict(zip(labels.names, map(len, labels), strict=True))
    facts["columns"] = column_facts(model)
    for name, role in model.roles_.items():
        column = facts["columns"][str(name)]
        if counts.get(name):  # a ranker counts its attributes' labels under `items`
            column[{"label": "labels", "text": "words"}.get(role, "bins")] = counts[name]
    sides = side_facts(model, sizes=True)
    for columns in facts["columns"], *sides.values():
        for name in columns.keys() & notes.get("multi", {}).keys():
            columns[name]["separator"] = notes["multi"][name]
    facts |= sides
    facts |= {title: notes[key] for key, title in _NOTES.items() if notes.get(key)}
    parameters = model.get_params().items()
    facts["parameters"] = {name: value for name, value in parameters if name not in ("roles", "n_threads", "progress")}
    if hasattr(model, "importances_"):
        ranked = sorted(model.importances_.items(), key=lambda term: -term[1])
        facts["importances"] = {str(term): float(importance) for term, importance in ranked}
    return facts


def _lines(facts: dict[str, Any], indent: str = "") -> list[str]:
    lines, width = [], max(map(len, facts), default=0)
    for name, value in facts.items():
        if isinstance(value, dict) and not indent:
            shown = dict(list(value.items())[:_LISTED]) if name == "importances" else value
            lines += [name, *_lines(shown, "  ")]
            lines += [f"  and {len(value) - len(shown)} more"] if len(shown) < len(value) else []
        else:
            lines.append(f"{indent}{name:<{width}}  {'none' if value in (None, []) else _text(value)}")
    return lines


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name}: {_text(item)}" for name, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(str, value[:_LISTED])) + (f" and {len(value) - _LISTED} more" * (len(value) > _LISTED))
    return f"{value:.4g}" if isinstance(value, float) else f"{value:,}" if type(value) is int else str(value)
