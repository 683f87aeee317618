"""The estimators beside LightGBM and the ranker beside ALS, each from a table of labels to its answer."""

import pickle
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from _cases import Case, bytes_of
from _logs import planted_log, rated_log
from _predictors import categories
from threadpoolctl import threadpool_limits

from cmf_core import CMFClassifier, CMFRanker, CMFRegressor, evaluate, load


def boosted(table: pd.DataFrame, y: np.ndarray, weights: np.ndarray | None = None, **settings: object):
    """LightGBM with its defaults and native categories."""
    import lightgbm as lgb

    codes, _, names = categories(table, table[:0])
    settings = {"objective": "binary" if y.dtype == bool else "regression", "verbose": -1, **settings}
    return lgb.train(settings, lgb.Dataset(codes, y, weight=weights, categorical_feature=names))


class Labels:
    """A peer's codes: by a dict for a few labels, and by a pandas index for many. An unknown label is -1."""

    def __init__(self, distinct: pd.Index) -> None:
        self.index, self.values = distinct, distinct.to_numpy()
        self.codes = {label: code for code, label in enumerate(distinct.tolist())}

    def find(self, labels):
        if len(labels) > 300:
            return self.index.get_indexer(labels)
        return [self.codes.get(label, -1) for label in (labels if type(labels) is list else labels.tolist())]


class Trees:
    """A fitted LightGBM that is given arrays, which is far quicker than its own handling of frames."""

    def __init__(self, table: pd.DataFrame, y: np.ndarray) -> None:
        self.booster = boosted(table, y)
        self.labels = {name: Labels(pd.Index(table[name].unique())) for name in table}

    def encode(self, table) -> np.ndarray:
        return np.array([labels.find(table[name]) for name, labels in self.labels.items()], np.float32).T

    def predict(self, table, **options: object) -> np.ndarray:
        return self.booster.predict(self.encode(table), **options)

    def recommend(self, contexts: pd.DataFrame, catalogue: np.ndarray) -> np.ndarray:
        """`catalogue` holds the codes of each item and its genre."""
        pairs = np.repeat(self.encode(contexts), len(catalogue), axis=0)
        pairs[:, 1:3] = np.tile(catalogue, (len(contexts["user"]), 1))
        scores = self.booster.predict(pairs, raw_score=True).reshape(-1, len(catalogue))
        return self.labels["item"].values[np.argsort(-scores, axis=1)[:, :10]]


class Factors:
    """implicit's ALS with its defaults, and with BLAS on one thread as it asks."""

    def __init__(self, log: pd.DataFrame) -> None:
        from implicit.cpu.als import AlternatingLeastSquares

        (users, user_labels), (items, item_labels) = pd.factorize(log["user"]), pd.factorize(log["item"])
        self.users, self.items = Labels(user_labels), Labels(item_labels)
        self.counts = sp.csr_matrix((np.ones(len(log), np.float32), (users, items)))
        with threadpool_limits(1, "blas"):
            self.model = AlternatingLeastSquares(random_state=0)
            self.model.fit(self.counts, show_progress=False)

    def recommend(self, labels) -> np.ndarray:
        users = self.users.find(labels)
        return self.items.values[self.model.recommend(users, self.counts[users])[0]]

    def rerank(self, labels, candidates) -> np.ndarray:
        users, items = self.users.find(labels), np.array(self.items.find(candidates))
        best, _ = self.model.recommend(users, self.counts[users], filter_already_liked_items=False, items=items)
        return self.items.values[best]

    def similar(self, labels) -> np.ndarray:
        return self.items.values[self.model.similar_items(self.items.find(labels), 11)[0]]

    def query(self, events: pd.DataFrame) -> np.ndarray:
        users, items = self.users.find(events["user"]), self.items.find(events["item"])
        left, right = self.model.user_factors, self.model.item_factors
        runs = (slice(start, start + 1024) for start in range(0, len(users), 1024))  # that stay in cache
        return np.concatenate([np.einsum("ij,ij->i", left[users[run]], right[items[run]]) for run in runs])

    def update(self, events: pd.DataFrame) -> np.ndarray:
        """Solve again for these events' users, and list their items."""
        users, rows = np.unique(self.users.find(events["user"]), return_inverse=True)
        entries = np.ones(len(rows), np.float32), (rows, self.items.find(events["item"]))
        counts = self.counts[users] + sp.csr_matrix(entries, (len(users), self.counts.shape[1]))
        self.model.partial_fit_users(users, counts)
        return self.items.values[self.model.recommend(users, counts)[0]]


def rated_frame(n_events: int) -> tuple[pd.DataFrame, np.ndarray]:
    columns, liked = rated_log(n_events)
    return pd.DataFrame(columns), liked


def survey(n_events: int, sizes: list[int]) -> tuple[pd.DataFrame, np.ndarray]:
    """Text columns with these numbers of labels, and a rating. One label has half of the first column's events."""
    rng = np.random.default_rng(0)
    codes = [rng.integers(size, size=n_events) for size in sizes]
    codes[0][::2] = 0
    rating = sum(rng.normal(size=size)[column] for size, column in zip(sizes, codes, strict=True))
    table = pd.DataFrame({f"column{i}": column.astype(str) for i, column in enumerate(codes)})
    return table, rating + rng.normal(size=n_events)


def fitting_cases() -> Iterator[Case]:
    table, rating = survey(4000, [300, 80, 9, 6, 4, 3, 2])
    yield Case(
        "classifier fit, 4,000 x 7, a hot label",
        partial(CMFClassifier().fit, table, rating > 0),
        {"LightGBM": partial(boosted, table, rating > 0)},
    )
    table, rating = survey(30_000, [1400, 400])
    table["tags"] = [(f"a{int(item) % 7}", f"b{int(item) % 5}") for item in table["column1"]]
    weights = np.arange(len(table)) % 3 + 1.0
    yield Case(
        "regressor fit, 30,000 x 3, weights and lists",
        partial(CMFRegressor().fit, table, rating, weights),
        {"LightGBM": partial(boosted, table, rating, weights)},
    )
    table, rating = survey(30_000, [1400, 400])
    classes = np.digitize(rating, np.quantile(rating, [0.25, 0.5, 0.75]))
    yield Case(
        "classifier fit, 30,000 x 2, four classes",
        partial(CMFClassifier().fit, table, classes),
        {"LightGBM": partial(boosted, table, classes, objective="multiclass", num_class=4)},
    )
    table, liked = rated_frame(400_000)
    yield Case(
        "classifier fit, 400,000 x 5",
        partial(CMFClassifier().fit, table, liked),
        {"LightGBM": partial(boosted, table, liked)},
        target=1,
    )


def estimator_cases() -> Iterator[Case]:
    from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

    table, liked = rated_frame(125_000)
    model, trees = CMFClassifier().fit(table, liked), Trees(table, liked)
    hundred = table[:100].assign(user=table["user"][:100].where(np.arange(100) % 5 > 0, -7))
    batches = {
        "1 event as a dict": table[:1].to_dict("list"),
        "100, some unknown": hundred,
        "1M": pd.concat([table] * 8, ignore_index=True),
    }
    for title, batch in batches.items():
        peers = {"LightGBM": partial(trees.predict, batch)}
        n_bytes = bytes_of(pd.DataFrame(batch))
        yield Case(f"predict_proba, {title}", partial(model.predict_proba, batch), peers, n_bytes)
    peers = {"LightGBM": partial(trees.predict, hundred, pred_contrib=True)}
    yield Case("explain, 100", partial(model.explain, hundred), peers)
    catalogue, contexts = trees.encode(table.drop_duplicates("item"))[:, 1:3], table[:100]
    peers = {"LightGBM": partial(trees.recommend, contexts, catalogue)}
    yield Case("classifier recommend, 100", partial(model.recommend, contexts, "item"), peers)
    peers = {"LightGBM": partial(trees.recommend, one := batches["1 event as a dict"], catalogue)}
    yield Case("classifier recommend, 1 as a dict", partial(model.recommend, one, "item"), peers)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        yield Case(
            "classifier save and load",
            lambda: (model.save(path), load(path)),
            {"pickled LightGBM": lambda: (path.write_bytes(pickle.dumps(trees)), pickle.loads(path.read_bytes()))},
            target=1 / 3,
        )
    peers = {"LightGBM refit": lambda: trees.booster.refit(trees.encode(contexts), liked[:100])}
    yield Case("classifier partial_fit, 100", partial(model.partial_fit, contexts, liked[:100]), peers)

    def judge_trees() -> list[float]:
        training = np.random.default_rng(0).random(len(table)) < 0.8
        chances = Trees(table[training], liked[training]).predict(table[~training])
        return [metric(liked[~training], chances) for metric in (roc_auc_score, average_precision_score, log_loss)]

    peers = {"LightGBM": judge_trees}
    yield Case("evaluate, 125,000 x 5", partial(evaluate, table.assign(liked=liked), target="liked"), peers)


def ranker_cases() -> Iterator[Case]:
    small, log = pd.DataFrame(planted_log(8000, 400, 300)), pd.DataFrame(planted_log(250_000, 7000, 6000))
    for events in (small, log):
        peers = {"ALS": partial(Factors, events)}
        yield Case(f"ranker fit, {len(events):,}", partial(CMFRanker().fit, events), peers)
    model, als = CMFRanker().fit(log), Factors(log)
    for n in (1, 100):
        users = log["user"][:n].tolist()
        peers = {"ALS": partial(als.recommend, users)}
        yield Case(f"ranker recommend, {n}", partial(model.recommend, {"user": users}), peers)
    items = log["item"][:100].tolist()
    yield Case("similar, 100", partial(model.similar, items), {"ALS": partial(als.similar, items)})
    for title, events in {"20,000, three a user": log[:20_000], "1M": pd.concat([log] * 4, ignore_index=True)}.items():
        peers = {"ALS": partial(als.query, events)}
        yield Case(f"ranker query, {title}", partial(model.query, events), peers, bytes_of(events))
    yield Case(
        "ranker partial_fit and recommend, 10",
        lambda: model.partial_fit(log[:10]).recommend(log[["user"]][:10]),
        {"ALS": lambda: als.update(log[:10])},
    )


def catalogue_frame(n_events: int) -> tuple[pd.DataFrame, np.ndarray]:
    """With an item for every ten events."""
    table, liked = rated_frame(n_events)
    return table.assign(item=table["item"] * 30 + table["user"] % 30), liked


def catalogue_cases() -> Iterator[Case]:
    table, liked = catalogue_frame(1_000_000)
    contexts, items = table[:100], table.drop_duplicates("item")
    model, trees, short = CMFClassifier().fit(table, liked), Trees(table, liked), items["item"][:200].tolist()
    catalogue = trees.encode(items)[:, 1:3]
    for title, n_rows, candidates, codes in [
        ("100 x 200 of 100,000 items", 100, short, catalogue[:200]),
        ("1 x 100,000 items", 1, None, catalogue),
    ]:
        yield Case(
            f"classifier recommend, {title}",
            partial(model.recommend, contexts[:n_rows], "item", candidates=candidates),
            {"LightGBM": partial(trees.recommend, contexts[:n_rows], codes)},
        )
    model, als, users = CMFRanker().fit(table[["user", "item"]]), Factors(table), contexts["user"].tolist()
    peers = {"ALS": partial(als.rerank, users, short)}
    yield Case("ranker recommend, 100 x 200 of 100,000 items", partial(model.recommend, users, candidates=short), peers)
    peers = {"ALS": partial(als.recommend, users)}
    yield Case("ranker recommend, 100 x 100,000 items", partial(model.recommend, users), peers)


def cases() -> Iterator[Case]:
    yield from fitting_cases()
    yield from estimator_cases()
    yield from ranker_cases()
    yield from catalogue_cases()


def growing_jobs() -> dict[str, Callable[[int], object]]:
    """Each job makes its input at its first call for a size, so time a later call."""
    rated = cache(lambda n: rated_log(150_000 * n))
    planted = cache(lambda n: planted_log(100_000 * n, 2000 * n, 1000 * n))
    fitted = cache(lambda: CMFClassifier().fit(*rated(1)))
    asked = cache(lambda n: {name: np.tile(column, n) for name, column in rated(1)[0].items()})
    stocked = cache(lambda n: CMFClassifier().fit(*catalogue_frame(100_000 * n)))
    return {
        "classifier fit": lambda n: CMFClassifier().fit(*rated(n)),
        "predict_proba": lambda n: fitted().predict_proba(asked(n)),
        "classifier recommend, 10,000 items": lambda n: stocked(n).recommend({"weekday": [*range(7)] * 15}, "item"),
        "ranker fit": lambda n: CMFRanker().fit(planted(n)),
    }
