"""A changed model file is refused, or gives a model that can be used without a crash."""

import copy
import pickle
import traceback

import numpy as np
import pytest
from logs import make_log, with_genre_lists
from models import LATER, MAKERS, learn_more, scores_of

import cmf_core
from cmf_core.storage.archive import ModelFileError, read_document, write_document

NUMBERS = [-(2**63), -(2**31), -1, 0, 1, 2, 3, 255, 1000, 2**31 - 1, 2**31, 2**63 - 1]
JUNK = [None, True, "", "user", "item", "number", "time", "\ud800", 0.5, -1e308, 2**64, [], [[]], {}, np.zeros(0)]


def widened(log):
    """With a number, a time and an attribute of the user."""
    hours = np.arange(len(log))
    return log.assign(price=hours % 17 / 3, when=(7 * hours).astype("M8[h]"), age=log["user"].str[-1])


def rich_model():
    """One with the parts that a small log does not bring about."""
    log, rng = widened(with_genre_lists(make_log(10_000, 150, 150))), np.random.default_rng(0)
    users, items = log["user"].str[1:].astype(int), log["item"]
    y = (rng.normal(size=(150, 2))[users] * rng.normal(size=(150, 2))[items]).sum(1) + users % 10 / 5 + items % 6 / 3
    return cmf_core.CMFRegressor().fit(log, y)


def rich_ranker():
    """With every kind of source, and with events, items and users that came by an update."""
    log, labels = widened(with_genre_lists(make_log(250, 20, 40))), np.arange(45)
    items = {"item": labels, "title": [f"a thing {n % 5} {n}" for n in labels], "vector": list(np.eye(45, 3) + 0.5)}
    model = cmf_core.CMFRanker(user="user", goal={"weekend": True}, auto_refit=False)
    model.fit(log, items, {"user": ["u1", "u2"], "height": [1.5, 1.8]})
    return model.partial_fit(log[:5].assign(item=50), None, {"user": ["new"], "height": [1.6]})


def plant_trees(document):
    """Trees take too many events to grow here."""
    shape = 3, 32
    for container, key in list(places(document)):
        if key == "trees":
            values = {"features": np.int32, "thresholds": np.float32, "leaves": np.float32}
            container[key] = {name: np.ones(shape, dtype) for name, dtype in values.items()}


def pick(rng, options):
    return options[rng.integers(len(options))]


def places(container):
    """Each (container, key) of a document, at any depth."""
    for key, value in container.items() if isinstance(container, dict) else enumerate(container):
        yield container, key
        if isinstance(value, dict | list):
            yield from places(value)


def mutate_array(rng, array):
    array, axis = np.atleast_1d(array).copy(), rng.integers(max(array.ndim, 1))
    match rng.integers(10):
        case 0:
            return np.delete(array, slice(pick(rng, [1, None])), axis)
        case 1:
            return np.repeat(array, 2, axis)
        case 2:
            return pick(rng, [array.T, array[None], array.astype(pick(rng, ["?", "u1", "i4", "i8", "f4", "f8"]))])
        case 3:
            return rng.permutation(array)
    extremes = [np.nan, np.inf, 1e308, -1e308, 1e38, 1e-320, 0, -1] if array.dtype.kind == "f" else NUMBERS
    if array.size:
        # Values near those that are there get past more checks than extremes do.
        value = pick(rng, [pick(rng, extremes), pick(rng, array.ravel()), array.max() + 1])
        array.flat[pick(rng, [0, -1, rng.integers(array.size), slice(None)])] = np.array(value).astype(array.dtype)
    return array


def mutate(rng, document):
    everywhere = list(places(document))
    arrays = [(container, key) for container, key in everywhere if isinstance(container[key], np.ndarray)]
    among = pick(rng, [everywhere, arrays or everywhere])
    field = pick(rng, sorted({str(key) for _, key in among}))  # so that rare fields get their turn
    container, key = pick(rng, [place for place in among if str(place[1]) == field])
    value, chance = container[key], rng.random()
    if chance < 0.05:
        del container[key]
    elif chance < 0.15:  # as a rule, the same field of another mode
        container[key] = copy.deepcopy(pick(rng, [other[k] for other, k in everywhere if k == key]))
    elif chance > 0.25 and isinstance(value, np.ndarray):
        container[key] = mutate_array(rng, value)
    elif chance > 0.25 and isinstance(value, int | float):
        container[key] = type(value)(pick(rng, [value - 1, value + 1, not value, pick(rng, NUMBERS)]))
    elif chance > 0.25 and isinstance(value, list):
        container[key] = pick(rng, [value[1:], value[::-1], value + copy.deepcopy(value[-1:])])
    else:
        container[key] = copy.deepcopy(pick(rng, JUNK))


def is_a_refusal(error):
    """Whether the package raised it on purpose, and not NumPy or a kernel on meeting a wrong shape."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    return place.filename.startswith(cmf_core.__path__[0]) and place.line.startswith("raise ")


def test_a_wrong_shape_is_no_refusal():
    model = MAKERS["regressor"]()
    with pytest.raises(ValueError, match="lacks the column") as refusal:
        model.predict(LATER[["user"]])
    state = model._fitted.learned
    state.space.counts[0] = state.space.counts[0][None]
    with pytest.raises(ValueError, match="dimensions") as fault:
        model.predict(LATER)
    assert (is_a_refusal(refusal.value), is_a_refusal(fault.value)) == (True, False)


def load_and_use(path, events):
    try:
        model = cmf_core.load(path)
    except ModelFileError:
        return
    uses = [
        lambda: scores_of(model, events),
        lambda: scores_of(model, events[:1]),
        lambda: model.recommend(events[["user"]], "item", exclude=events[["user", "item"]]),
        lambda: (model.labels_, model.roles_, repr(model)),
        lambda: hasattr(model, "explain") and model.explain(events),
        lambda: hasattr(model, "similar") and model.similar([1, 2]),
        lambda: hasattr(model, "reduce") and model.reduce({"user": 2}),
        lambda: hasattr(model, "merge") and model.merge(model),
        lambda: pickle.loads(pickle.dumps(model)),
        lambda: scores_of(learn_more(model, events), events),
    ]
    for use in uses:
        # A sound model may still not suit these events. Any other error shows a part that `load` let through.
        try:
            use()
        except (TypeError, ValueError) as error:
            if not is_a_refusal(error):
                raise


@pytest.mark.parametrize("kind", [*MAKERS, "rich", "rich ranker"])
def test_changed_documents_with_a_right_checksum(kind, fuzz, tmp_path):
    path = tmp_path / "model"
    (MAKERS | {"rich": rich_model, "rich ranker": rich_ranker})[kind]().save(path)
    with path.open("rb") as file:
        original = read_document(file)
    events = widened(LATER[:20]) if kind.startswith("rich") else LATER[:20]
    if kind == "rich":
        plant_trees(original)
        write_document(path, original)
        scores_of(cmf_core.load(path), events)

    def case(rng):
        document = copy.deepcopy(original)
        for _ in range(pick(rng, [1, 1, 2])):
            mutate(rng, document)
        write_document(path, document)
        load_and_use(path, events)

    fuzz(case, 100)


def test_changed_bytes(fuzz, tmp_path):
    path = tmp_path / "model"
    MAKERS["reduced"]().save(path)
    original = path.read_bytes()

    def case(rng):
        data = bytearray(original)
        for _ in range(pick(rng, [1, 1, 5])):
            at, source, size = *rng.integers(len(data), size=2), pick(rng, [1, 2, 4, 8, 100])
            data[at : at + size] = pick(rng, [b"", rng.bytes(size), b"\xff" * size, bytes(size), data[source:][:size]])
        path.write_bytes(data)
        load_and_use(path, LATER[:20])

    fuzz(case, 200)
