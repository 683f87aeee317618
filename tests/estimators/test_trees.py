import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from strategies import rngs, threads

from cmf_core import native
from cmf_core.learning import boosting
from cmf_core.learning.losses import Loss, sigmoid
from cmf_core.learning.trees import NEVER, Trees


def walk(trees, features):
    """Each event's sum of leaves."""
    events, scores = np.arange(features.shape[1]), np.zeros(features.shape[1])
    for split_on, thresholds, leaves in zip(trees.features, trees.thresholds, trees.leaves, strict=True):
        nodes = np.ones(len(events), int)
        for _ in range(len(leaves).bit_length() - 1):
            nodes = 2 * nodes + (features[split_on[nodes], events] > thresholds[nodes])
        scores += leaves[nodes - len(leaves)]
    return scores


@given(rngs, st.sampled_from([0, 1, 48, 49, 512, 560, 1100]), st.sampled_from([8, 32, 128]), st.integers(1, 5))
def test_trees_score_as_a_walk_does_and_their_shares_add_up(vector_path, rng, n_events, n_leaves, n_features):
    values, shape = np.array([np.nan, -1, 0, 0.5, 3, NEVER], np.float32), (3, n_leaves)
    features = rng.choice(values[:-1], (n_features + 1, n_events))
    split_on = rng.integers(n_features, size=shape, dtype=np.int32)
    trees = Trees(split_on, rng.choice(values[1:], shape), rng.random(shape, np.float32), n_features + 1)
    scores, shares = np.zeros(n_events), np.zeros(features.shape)
    trees.add_to(scores, features)
    assert np.array_equal(scores, walk(trees, features))
    np.testing.assert_allclose(trees.add_shares(shares, features) + shares.sum(axis=0), scores, atol=1e-12)
    assert not shares[-1].any()


@given(rngs, st.sampled_from([60, 700]), st.integers(1, 20), st.booleans())
def test_a_tree_makes_the_best_split_at_each_node(vector_path, rng, n, n_features, logistic):
    stride, n_held = n + -n % 512, 7
    bins = rng.integers(boosting.BINS, size=(n_features, stride), dtype=np.uint8)
    loss = Loss((rng.random(n) < 0.4).astype(np.float32), rng.integers(1, 4, n).astype(np.float32), logistic)
    problem = boosting._problem(bins, np.ones(n_features), loss, rng)
    problem = problem._replace(jitter=np.ones_like(problem.jitter), share=1e9, rate=0.5, prior=2.0)
    start, chosen = rng.standard_normal(stride, np.float32), np.arange(len(problem.blocks), dtype=np.int32)[None]
    split_on, cuts, leaves = (np.empty((1, 8), dtype) for dtype in (np.int32, np.uint8, np.float32))
    raw, losses = start.copy(), np.empty(1)
    native.boosting.grow(problem, raw, 0, n_held, chosen, 1, split_on, cuts, leaves, losses)

    gradients, hessians = loss.gradient_hessian(start[:n].astype(float), slice(None))
    taught, bins = np.arange(n) >= n_held, bins[:, :n]

    def fit(rows):
        return gradients[rows & taught].sum() ** 2 / (hessians[rows & taught].sum() + 2)

    def value(rows, parent):
        return (gradients[rows & taught].sum() + 2 * parent) / (hessians[rows & taught].sum() + 2)

    members, values = {1: np.ones(n, bool)}, {1: value(True, 0)}
    for node in range(1, 8):
        rows, right = members[node], bins[split_on[0, node]] > cuts[0, node]
        best = max(fit(rows & (own > cut)) + fit(rows & (own <= cut)) for own in bins for cut in range(boosting.BINS))
        assert fit(rows & right) + fit(rows & ~right) == pytest.approx(best, rel=2e-3, abs=1e-4)
        for child, side in (2 * node, rows & ~right), (2 * node + 1, rows & right):
            members[child], values[child] = side, values[node] if cuts[0, node] == 255 else value(side, values[node])
    expected = sum(0.5 * values[leaf] * members[leaf] for leaf in range(8, 16))
    np.testing.assert_allclose(raw[:n] - start[:n], expected, atol=1e-3)
    assert losses[0] == pytest.approx(loss.by_event(raw[:n])[:n_held].sum(), abs=0.02)


def test_boosting_finds_a_product_and_sets_missing_values_apart():
    rng = np.random.default_rng(0)
    features = rng.standard_normal((4, 3000), np.float32)
    features[2, ::5] = np.nan
    logits = 3 * features[0] * features[1] + 2 * np.isnan(features[2])
    loss = Loss((rng.logistic(logits[:2000]) > 0).astype(np.float32), np.ones(2000, np.float32), True)
    known, priorities = features[:, :2000].copy(), np.array([1, 1, 1, 0])
    trees, held_out = boosting.boost(known, priorities, np.zeros(2000, np.float32), loss, rng, None)
    assert 3 not in trees.features
    for scores, truth in (walk(trees, features[:, 2000:]), logits[2000:]), (held_out, logits[:2000]):
        assert np.abs(sigmoid(scores) - sigmoid(truth)).mean() < 0.11


@given(rngs, st.sampled_from([20, 256, 700]), st.integers(2, 4), threads)
def test_the_evidence_for_a_flattening(vector_path, rng, n, order, n_threads):
    sizes, residuals = np.array([2, 3, 1, 2, 4], np.int32), rng.standard_normal(n)
    codes = rng.integers(sizes[:, None], size=(5, n + 3), dtype=np.int32)
    candidates, found = np.array([rng.permutation(5)[:order] for _ in range(4)], np.int32), np.empty(4, np.float32)
    powers = np.column_stack([residuals, residuals**2, residuals**4, 0 * residuals]).astype(np.float32)
    native.screening.evidence(found, candidates, codes, sizes, powers, 5, n_threads)
    for modes, score in zip(candidates, found, strict=True):
        cells = np.ravel_multi_index(codes[modes, :n], sizes[modes])
        products = np.outer(residuals, residuals) * np.equal.outer(cells, cells) * (1 - np.eye(n))
        products /= (np.bincount(cells, residuals**2) + 5)[cells]
        variances = np.bincount(cells, (products**2).sum(axis=0))
        freedom = variances.sum() ** 3 / (variances**1.5).sum() ** 2
        chi_square = max(freedom + products.sum() * np.sqrt(freedom / variances.sum()), 0)
        # Wilson and Hilferty's cube root is undone, since it magnifies rounding without bound near zero.
        variance = 2 / (9 * freedom)
        assert (score * np.sqrt(variance) + 1 - variance) ** 3 == pytest.approx(chi_square / freedom, 0.005, 0.002)
