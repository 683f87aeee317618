"""Sums over modes."""

from collections.abc import Iterable
from itertools import groupby

import numpy as np
from numpy.typing import ArrayLike

from cmf_core import native
from cmf_core.arrays.types import Array
from cmf_core.runtime.threads import thread_count
from cmf_core.tensor.arguments import around, check_mode, check_tensor


def flatten(x: ArrayLike, keep: Iterable[int] | int, *, n_threads: int | None = None) -> Array:
    """Sum a tensor over every mode but some.

    Parameters
    ----------
    x : array-like of shape (dim_1, ..., dim_n)
        The tensor. float32 stays float32, and any other type becomes float64.
    keep : int or iterable of int
        The modes to keep.
    n_threads : int, optional
        By default, every core that the process may use.

    Returns
    -------
    ndarray
        With those modes, in the order given.

    Examples
    --------
    >>> flatten(np.ones((2, 3, 4)), keep=[0, 2]).shape
    (2, 4)
    """
    x = check_tensor(x)
    kept = [check_mode(mode, x.ndim, "keep") for mode in (keep if isinstance(keep, Iterable) else [keep])]
    if len(set(kept)) < len(kept):
        raise ValueError(f"keep names a mode twice: {kept}")
    runs = [list(run) for dropped, run in groupby(range(x.ndim), lambda mode: mode not in kept) if dropped]
    flat = x if runs else x.copy()
    # Neighbouring modes go in one pass; the largest go first, which leaves the least for later passes.
    for run in sorted(runs, key=lambda run: -around(x, run[0], run[-1] + 1).shape[1]):
        source = around(flat, run[0], run[-1] + 1)
        flat = np.empty([1 if mode in run else dim for mode, dim in enumerate(flat.shape)], x.dtype)
        native.sweeps.sum_middle(source, flat.reshape(len(source), -1), thread_count(n_threads, source.size / 2))
    ordered = sorted(kept)
    return flat.reshape([x.shape[mode] for mode in ordered]).transpose([ordered.index(mode) for mode in kept])
