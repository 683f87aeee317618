import ast
from pathlib import Path

import pytest

import cmf_core

PACKAGE = Path(cmf_core.__file__).parent
LAYERS = [
    ["tensor"],
    ["tables"],
    ["base", "files"],
    ["flattenings"],
    ["learning"],
    ["cmf", "estimators", "ranker"],
    ["evaluation", "loading", "dask"],
    ["paper"],
    ["cli"],
    ["__main__"],
]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names}
PARTS = sorted({path.relative_to(PACKAGE).parts[0] for path in PACKAGE.rglob("*.py")} - {"__init__.py"})


def level_of(name):
    return -1 if name.startswith("_") and name not in LEVELS else LEVELS[name]


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and (node.module or "").partition(".")[0] == "cmf_core":
            for alias in node.names:
                name = f"{node.module}.{alias.name}".split(".")[1]
                yield cmf_core._HOMES.get(name, name).partition(".")[0]


@pytest.mark.parametrize("part", PARTS)
def test_imports_point_down(part):
    name, path = part.removesuffix(".py"), PACKAGE / part
    imported = {other for file in [*path.rglob("*.py"), path] if file.is_file() for other in imported_parts(file)}
    highest = max(level_of(name) - 1, -1)
    assert {other for other in imported - {name} if level_of(other) > highest} == set()
