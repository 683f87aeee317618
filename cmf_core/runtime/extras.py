"""Optional dependencies."""

from importlib import import_module
from typing import Any


def import_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error.name} is not installed; add it with: pip install 'cmf-core[{extra}]' "
            f"(in a checkout: pip install '.[{extra}]')"
        ) from None
