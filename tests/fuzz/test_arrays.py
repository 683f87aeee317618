"""`cmf_core.tensor` on sound arguments in odd layouts, which must give the plain result, and on unsound ones."""

import contextlib
import copy
import math

import numpy as np
import pytest
import reference
import scipy.sparse as sp

from cmf_core import tensor

SIZES = [1, 1, 2, 3, 5, 6, 7, 8, 15, 16, 17, 31, 33, 63, 64, 65, 129, 513]
FORMATS = ["csr", "csc", "coo", "bsr", "lil", "dok"]
NUMBERS = [-(2**63), -(2**31), -1, 0, 1, 2, 1000, 2**31 - 1, 2**31, 2**32, 2**63 - 1]
JUNK = [None, True, "", "slice", 1.5, math.nan, math.inf, 1j, 2**64, [], [[]], [[1], [1, 2]], {}, np.empty((0, 0))]


def pick(rng, options):
    return options[rng.integers(len(options))]


def draw_shape(rng):
    shape = []
    for _ in range(pick(rng, [2, 2, 3, 3, 4, 5, 8])):
        shape.append(pick(rng, [size for size in SIZES if size * math.prod(shape) <= 6_000]))
    return tuple(rng.permutation(shape).tolist())


def disguise(rng, array):
    """The same values, laid out otherwise."""
    match rng.integers(8):
        case 0:
            return np.asfortranarray(array)
        case 1:
            return np.flip(np.flip(array).copy())
        case 2:
            return np.repeat(array, 2, axis=-1)[..., ::2]
        case 3:
            return array.astype(array.dtype.newbyteorder())
        case 4:  # misaligned and read-only
            return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)
    return array


def draw_values(rng, shape):
    dtype = pick(rng, ["f8", "f8", "f8", "f4", "f4", "f2", "i1", "u8", "?"])
    return disguise(rng, (rng.integers(4, size=shape) * (rng.random(shape) < pick(rng, [0.1, 1, 1]))).astype(dtype))


def draw_matrix(rng, shape):
    values = draw_values(rng, shape)
    return values if rng.random() < 0.5 else sp.coo_array(values.astype(float)).asformat(pick(rng, FORMATS))


def draw_index(rng, dim):
    n_labels = pick(rng, SIZES[:-1])
    match rng.integers(3):
        case 0:
            return dim
        case 1:
            return tensor.random_index(n_labels, dim, min(pick(rng, [1, 2, 4, 5]), dim))
    return draw_matrix(rng, (n_labels, dim))


def draw_codes(rng, indexes):
    sizes = [index if isinstance(index, int) else index.shape[0] for index in indexes]
    codes = rng.integers(sizes, size=(pick(rng, [1, 2, 7, 33, 300]), len(sizes)))
    return disguise(rng, codes.astype(pick(rng, ["i2", "u2", "i4", "u4", "i8", "u8"])))


def draw_arguments(rng, name):
    shape = draw_shape(rng)
    x, mode, kind = draw_values(rng, shape), int(rng.integers(len(shape))), pick(rng, ["slice", "fibre"])
    ranks = [int(rng.integers(1, min(dim, 9) + 1)) for dim in shape]
    indexes = [draw_index(rng, dim) for dim in shape] if name in ("accumulate", "query") else list(shape)
    codes = draw_codes(rng, indexes)
    weights = pick(rng, [None, draw_values(rng, len(codes))])

    def matrices(heights):
        return [pick(rng, [None, draw_matrix(rng, size)]) for size in zip(heights, shape, strict=True)]

    match name:
        case "accumulate":
            out = pick(rng, [None, np.zeros(shape), np.zeros(shape, "f4", order="F")])
            return {"codes": codes, "indexes": indexes, "weights": weights, "out": out}
        case "query":
            return {"x": x, "codes": codes, "indexes": indexes}
        case "centre" | "covariance_filters":
            return {"x": x, "kind": kind}
        case "filter_state":
            return {"x": x, "kind": kind, "filters": matrices(shape) if rng.random() < 0.5 else None}
        case "flatten":
            return {"x": x, "keep": sorted(rng.permutation(len(shape))[: mode + 1].tolist())}
        case "mode_dot":
            return {"x": x, "matrix": draw_matrix(rng, (pick(rng, SIZES[:-1]), shape[mode])), "mode": mode}
        case "multi_mode_dot":
            return {"x": x, "matrices": matrices(ranks)}
        case "hosvd":
            return {"x": x, "ranks": ranks}
        case "sparse_hosvd":
            return {"codes": codes, "shape": indexes, "ranks": ranks, "weights": weights}


def plain(value):
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, np.ndarray) or sp.issparse(value):
        return np.array(reference.dense(value), float, order="C")
    return value


def assert_right(name, arguments, result):
    given = {key: value if key == "codes" else plain(value) for key, value in arguments.items() if key != "out"}
    x = reference.accumulate(given["codes"], given["shape"], given["weights"]) if "shape" in given else given.get("x")
    match name:
        case "flatten":
            expected = x.sum(tuple(set(range(x.ndim)) - set(given["keep"])))
        case "mode_dot":
            expected = reference.multi_mode_dot(x, [None] * given["mode"] + [given["matrix"]])
        case "hosvd" | "sparse_hosvd":  # ties leave the factors open, but they are orthonormal and give the core
            result, factors = result
            for factor in factors:
                np.testing.assert_allclose(factor.T @ factor, np.eye(factor.shape[1]), atol=1e-4)
            expected = reference.multi_mode_dot(x, [factor.T for factor in factors])
        case "covariance_filters":
            result, expected = (np.concatenate(f, axis=None) for f in (result, reference.covariance_filters(**given)))
        case _:
            expected = getattr(reference, name)(**given)
    np.testing.assert_allclose(result, expected, rtol=0, atol=1e-3 * (1 + np.abs(expected).max()))


def spoil(rng, value):
    if rng.random() < 0.1:
        return pick(rng, JUNK)
    if isinstance(value, list) and value:
        value, at = list(value), rng.integers(len(value))
        value[at : at + 1] = [spoil(rng, value[at])] if rng.random() < 0.8 else [value[at]] * pick(rng, [0, 2, 40])
        return value
    if sp.issparse(value):
        # SciPy checks a matrix when it is built, and never again.
        value = copy.copy(value.asformat(pick(rng, FORMATS[:4])))
        part = pick(rng, ["data", "coords"] if value.format == "coo" else ["data", "indices", "indptr"])
        if part == "coords":
            value.coords = tuple(spoil_array(rng, axis) if rng.random() < 0.6 else axis for axis in value.coords)
        else:
            setattr(value, part, spoil_array(rng, getattr(value, part)))
        return value
    return spoil_array(rng, value) if isinstance(value, np.ndarray) else pick(rng, NUMBERS)


def spoil_array(rng, array):
    match rng.integers(8):
        case 0:
            return pick(rng, [array[1:], array[..., 1:], array[:0], array.T, array[None], array.reshape(-1)])
        case 1:
            return array.astype(pick(rng, ["c16", "O", "U3", "m8[s]", "g", "f4", "i1", "u8", "?"]))
        case 2:
            return disguise(rng, np.broadcast_to(array.max(initial=0), array.shape))
    array = array.copy()
    extremes = [math.nan, math.inf, -1e308, 1e38, 1e-320] if array.dtype.kind == "f" else NUMBERS
    array.flat[rng.integers(array.size or 1, size=min(array.size, 1))] = np.array(pick(rng, extremes)).astype(
        array.dtype
    )
    return array


FUNCTIONS = [name for name in tensor.__all__ if name != "random_index"]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_any_layout_gives_the_plain_result(name, fuzz, vector_path, eager_threads):
    def case(rng):
        arguments = draw_arguments(rng, name)
        assert_right(name, arguments, getattr(tensor, name)(**arguments, n_threads=pick(rng, [1, 2, 3])))

    fuzz(case, 15)


@pytest.mark.parametrize("name", [*FUNCTIONS, "random_index"])
def test_a_spoiled_argument_gives_a_result_or_a_plain_error(name, fuzz, eager_threads):
    def case(rng):
        if name == "random_index":
            arguments = {"n_labels": pick(rng, SIZES), "dim": pick(rng, SIZES), "nnz": pick(rng, SIZES), "seed": 0}
        else:
            arguments = {**draw_arguments(rng, name), "n_threads": pick(rng, [1, 2, 3])}
        key = pick(rng, list(arguments))
        arguments[key] = spoil(rng, arguments[key])
        with contextlib.suppress(TypeError, ValueError):
            getattr(tensor, name)(**arguments)

    fuzz(case, 100)
