"""Numba accumulation and query for any order: the loop nest is written out for the order at hand."""

from functools import cache

import numba
import numpy as np
from baselines import _padded


@cache
def _kernels(order):
    def nest(innermost):
        lines = []
        for mode in range(order):
            indent, before = "    " * (mode + 3), f"w{mode - 1}" if mode else "weight"
            lines += [
                f"{indent}for j{mode} in range(p[{mode}].shape[1]):",
                f"{indent}    i{mode} = p[{mode}][codes[e, {mode}], j{mode}]",
                f"{indent}    w{mode} = {before} * v[{mode}][codes[e, {mode}], j{mode}]",
            ]
        cell = f"x[{', '.join(f'i{mode}' for mode in range(order))}]"
        return "\n".join([*lines, "    " * (order + 3) + innermost.format(cell=cell, w=f"w{order - 1}")])

    source = f"""
def scatter(parts, codes, weights, p, v):
    for part in numba.prange(len(parts)):
        x = parts[part]
        for e in range(len(codes) * part // len(parts), len(codes) * (part + 1) // len(parts)):
            weight = weights[e] if len(weights) else 1.0
{nest("{cell} += {w}")}

def gather(out, x, codes, p, v):
    for e in numba.prange(len(codes)):
        weight, total = 1.0, 0.0
        if True:
{nest("total += {w} * {cell}")}
        out[e] = total
"""
    names = {"numba": numba}
    exec(source, names)
    return [numba.njit(parallel=True, fastmath=True)(names[name]) for name in ("scatter", "gather")]


def accumulate_numba(codes, indexes, weights=None, dtype=np.float64):
    parts = np.zeros((numba.get_num_threads(), *(index.shape[1] for index in indexes)), dtype)
    rows = zip(*map(_padded, indexes), strict=True)
    _kernels(len(indexes))[0](parts, codes, np.empty(0) if weights is None else weights, *rows)
    return parts.sum(0)


def query_numba(x, codes, indexes):
    out = np.empty(len(codes), x.dtype)
    _kernels(len(indexes))[1](out, x, codes, *zip(*map(_padded, indexes), strict=True))
    return out
