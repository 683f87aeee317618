import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr
from sklearn import metrics as sk
from strategies import rngs

from cmf_core.evaluation import metrics
from cmf_core.evaluation.intervals import Bootstrap
from cmf_core.serving.ndcg import ndcg_by_list


def figures(truth, scores, weights):
    both = np.c_[1 - scores, scores]
    others = metrics.rmse(truth, scores, weights), metrics.log_loss(truth, both, weights)
    return [*metrics.separation(truth, scores, weights), *others]


@given(rngs, st.integers(2, 200), st.booleans())
def test_values_and_influences_agree_with_scikit_learn(rng, n, weighted):
    truth, scores = np.r_[0, 1, rng.integers(2, size=n)], rng.integers(1, 20, size=n + 2) / 20
    weights = rng.random(n + 2) + 0.01 if weighted else np.ones(n + 2)
    event, step = rng.integers(n + 2), 1e-6
    moved = weights * (1 + step * (np.arange(n + 2) == event))
    theirs = sk.roc_auc_score, sk.average_precision_score, sk.root_mean_squared_error, sk.log_loss
    for figure, metric in zip(figures(truth, scores, weights if weighted else None), theirs, strict=True):
        before, after = (metric(truth, scores, sample_weight=own) for own in (weights, moved))
        assert figure.value == pytest.approx(before)
        assert figure.influence[event] == pytest.approx((after - before) / step, abs=1e-6)


@given(rngs, st.integers(1, 12))
def test_ndcg_agrees_with_scikit_learn(rng, k):
    relevant, scores = rng.random((9, 12)) < 0.3, rng.random((9, 12))
    relevant[:, 0] = True
    rows, places = np.nonzero(np.take_along_axis(relevant, np.argsort(-scores)[:, :k], 1))
    assert ndcg_by_list(rows, places + 1, relevant.sum(1), k).mean() == pytest.approx(
        sk.ndcg_score(relevant, scores, k=k)
    )


@pytest.mark.parametrize("n_users", [12, 600])
def test_intervals_cover_where_a_users_lists_are_alike(n_users):
    rng, users, covered = np.random.default_rng(0), np.repeat(np.arange(n_users), 5), []
    bootstrap = Bootstrap(users, 0)
    for _ in range(600):
        low, high = bootstrap.interval(metrics.mean_of(rng.beta(2, 6, n_users)[users]))
        covered.append(low < 0.25 < high)
    assert 0.91 < np.mean(covered) < 0.98


def test_intervals_of_auroc_cover():
    rng, bootstrap, covered = np.random.default_rng(0), Bootstrap(np.arange(500), 0), []
    for _ in range(600):
        truth = rng.random(500) < 0.3
        low, high = bootstrap.interval(metrics.separation(truth, truth + rng.normal(size=500))[0])
        covered.append(low < ndtr(0.5**0.5) < high)
    assert 0.92 < np.mean(covered) < 0.98
