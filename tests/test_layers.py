import ast
from pathlib import Path

import pytest

import cmf_core

PACKAGE = Path(cmf_core.__file__).parent
LAYERS = [
    ["native"],
    ["arrays"],
    ["runtime"],
    ["reporting", "tensor"],
    ["tables"],
    ["files", "flattenings", "storage"],
    ["learning", "serving"],
    ["models"],
    ["cmf", "estimators", "ranker"],
    ["evaluation", "dask"],
    ["paper"],
    ["cli"],
]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names}
# Public despite their underscore: those of named tuples, Dask's `_meta`, and a class of argparse's.
FOREIGN = {"_asdict", "_field_defaults", "_fields", "_make", "_replace", "_meta", "_ActionsContainer"}


def nodes_of(part):
    return [node for path in (PACKAGE / part).rglob("*.py") for node in ast.walk(ast.parse(path.read_text("utf-8")))]


def imports_of(part):
    """Each as its path below the package."""
    for node in nodes_of(part):
        if isinstance(node, ast.ImportFrom) and (node.module or "").partition(".")[0] == "cmf_core":
            for alias in node.names:
                first, *rest = f"{node.module}.{alias.name}".split(".")[1:]
                yield *cmf_core._HOMES.get(first, first).split("."), *rest


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in FOREIGN


def test_every_module_is_in_a_layer():
    parts = {path.relative_to(PACKAGE).parts[0] for path in PACKAGE.rglob("*.py")}
    assert parts == {*LEVELS, "__init__.py", "__main__.py"}


@pytest.mark.parametrize("part", LEVELS)
def test_imports_point_down(part):
    assert {other for other, *_ in imports_of(part) if other != part and LEVELS[other] >= LEVELS[part]} == set()


@pytest.mark.parametrize("part", LEVELS)
def test_no_package_uses_anothers_private_names(part):
    """A subclass may use those that it inherits."""
    assert [path for path in imports_of(part) if path[0] != part and any(map(is_private, path))] == []
    defined, used = set(), set()
    for node in nodes_of(part):
        if isinstance(node, ast.FunctionDef):
            defined.add(node.name)
        elif isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
            defined.add(node.target.id)
        elif isinstance(node, ast.Attribute) and is_private(node.attr):
            is_own = isinstance(node.value, ast.Name) and node.value.id in ("self", "cls")
            if not is_own:
                used.add(node.attr)
            elif isinstance(node.ctx, ast.Store):
                defined.add(node.attr)
    assert used - defined == set()
