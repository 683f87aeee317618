"""CMF's parameters, checked and fixed at the first fit."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from cmf_core.arrays.checks import MAX_DIM, check_choice, check_float_dtype, check_integer, check_random_state
from cmf_core.arrays.types import Name
from cmf_core.tables.table import list_names
from cmf_core.tensor.centring import KINDS

DEFAULT_DIM = 64
MAX_MODES = 12
MAX_NNZ = 256


class Settings(NamedTuple):
    dims: dict[Name, int]  # for every mode, in order
    nnz: int
    centring: str
    filtered: bool
    dtype: str
    random_state: int


def check_settings(
    names: list[Name], dims: Any, nnz: Any, centring: Any, filtered: Any, dtype: Any, random_state: Any
) -> Settings:
    if not 2 <= len(names) <= MAX_MODES:
        raise ValueError(f"CMF takes from 2 to {MAX_MODES} columns, not {len(names)}: {list_names(names)}")
    nnz = check_integer(nnz, "nnz", 1, MAX_NNZ)
    if not isinstance(dims, Mapping):
        dims = dict.fromkeys(names, check_integer(dims, f"dims (with nnz={nnz})", nnz, MAX_DIM))
    if unknown := [name for name in dims if name not in names]:
        raise ValueError(f"dims names {list_names(unknown)}, which is not among the modes {list_names(names)}")
    if filtered not in (True, False):
        raise TypeError(f"filtered must be True or False, not {filtered!r}")
    return Settings(
        {
            name: check_integer(dims.get(name, DEFAULT_DIM), f"dims[{name!r}] (with nnz={nnz})", nnz, MAX_DIM)
            for name in names
        },
        nnz,
        check_choice(centring, "centring", KINDS),
        bool(filtered),
        check_float_dtype(dtype).name,
        check_random_state(random_state),
    )
