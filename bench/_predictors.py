"""The estimators' peers. Each goes from a training frame and outcomes to predictions for a test frame."""

import contextlib
import io

import numpy as np
import pandas as pd
import scipy.sparse as sp

from cmf_core import CMFClassifier, CMFRegressor


def is_binary(y):
    return y.dtype == bool


def holds_lists(column):
    return isinstance(column.iloc[0], tuple)


def quantities(table):
    """The columns that the peers take as numbers: those that the table's `attrs` names."""
    return table.attrs.get("quantities", [])


def one_hot(train, test):
    """A column for each label, and each column's group. Numbers are binned, and a cell's labels share a unit row."""
    both, blocks = pd.concat([train, test], ignore_index=True), []
    for name in both:
        if name in quantities(train):
            both[name] = pd.qcut(both[name].rank(), 32, labels=False, duplicates="drop")
        labels = both[name].explode() if holds_lists(both[name]) else both[name]
        codes, rows = pd.factorize(labels, use_na_sentinel=False)[0], labels.index.to_numpy()
        blocks.append(sp.csr_matrix((np.bincount(rows)[rows] ** -0.5, (rows, codes))))
    matrix = sp.hstack(blocks, format="csr")
    return matrix[: len(train)], matrix[len(train) :], [block.shape[1] for block in blocks]


def categories(train, test):
    """Codes for trees. A column of lists is its distinct sets, and also a flag for each member."""
    both = pd.concat([train, test], ignore_index=True)
    codes = pd.DataFrame({name: pd.factorize(both[name], use_na_sentinel=False)[0] for name in both})
    codes[quantities(train)] = both[quantities(train)]
    for name in (name for name in both if holds_lists(both[name])):
        sets = both[name].drop_duplicates().reset_index(drop=True)
        flags = pd.get_dummies(sets.explode()).groupby(level=0).max().to_numpy()[codes[name]]
        codes[[f"{name}{i}" for i in range(flags.shape[1])]] = flags
    return codes[: len(train)], codes[len(train) :], [name for name in both if name not in quantities(train)]


def cmf(train, y, test):
    return (
        CMFClassifier().fit(train, y).predict_proba(test)[:, 1]
        if is_binary(y)
        else CMFRegressor().fit(train, y).predict(test)
    )


def logistic(train, y, test):
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV

    known, asked, _ = one_hot(train, test)
    search = GridSearchCV(
        LogisticRegression(solver="newton-cg"), {"alpha": [0.3, 1, 3, 10]}, scoring="neg_log_loss", cv=shuffled_folds()
    )
    return search.fit(known, y).predict_proba(asked)[:, 1]


def shuffled_folds():
    from sklearn.model_selection import KFold

    return KFold(3, shuffle=True, random_state=0)


def lightgbm(train, y, test):
    import lightgbm as lgb

    known, asked, names = categories(train, test)
    settings = {"objective": "binary" if is_binary(y) else "regression", "verbose": -1}
    return lgb.train(settings, lgb.Dataset(known, y, categorical_feature=names)).predict(asked)


def myfm(train, y, test):
    """Rank 10, 200 Gibbs sweeps, grouped by column."""
    import myfm as fm

    known, asked, groups = one_hot(train, test)
    model = (fm.MyFMClassifier if is_binary(y) else fm.MyFMRegressor)(rank=10, random_seed=0)
    with contextlib.redirect_stderr(io.StringIO()):  # it has no switch for its progress bar
        model.fit(known, y, n_iter=200, group_shapes=groups)
    return model.predict_proba(asked) if is_binary(y) else model.predict(asked).clip(y.min(), y.max())


def catboost(train, y, test):
    """500 trees, native categories."""
    import catboost as cb

    known, asked, names = categories(train, test)
    kind = cb.CatBoostClassifier if is_binary(y) else cb.CatBoostRegressor
    model = kind(iterations=500, cat_features=names, verbose=False, allow_writing_files=False).fit(
        known, y.astype(float)
    )
    return model.predict_proba(asked)[:, 1] if is_binary(y) else model.predict(asked)


METHODS = {"cmf-core": cmf, "logistic": logistic, "LightGBM": lightgbm, "myFM": myfm, "CatBoost": catboost}
