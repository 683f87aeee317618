import numpy as np
import pandas as pd
import pytest

from cmf_core import evaluate
from cmf_core.evaluation.report import verdict


def table(metric, low, high):
    return {
        "model": ["ours", "first", "second"],
        metric: [0.3, 0.1, 0.28],
        "lead": [0, (low + high) / 2, (low + high) / 2],
        "lead_low": [0, low, low],
        "lead_high": [0, high, high],
        "held_out": ["the rest"] * 3,
    }


def test_the_verdict_goes_by_the_paired_interval_of_the_best_baseline():
    assert verdict(table("ndcg", 0.01, 0.03) | {"k": [5] * 3}) == (
        "ours is better than the best baseline, second (nDCG@5 0.300 against 0.280; lead +0.020, "
        "95% interval +0.010 to +0.030), on the rest."
    )
    assert "cannot be told apart from the best baseline, second" in verdict(table("auroc", -0.01, 0.05))
    assert "is worse than the best baseline, first" in verdict(table("rmse", -0.3, -0.1))
    assert "interval +0.0004 to" in verdict(table("ndcg", 0.0004, 0.2))
    with pytest.raises(ValueError, match="a table that evaluate gave"):
        verdict({"model": ["ours", "theirs"], "ndcg": [0.2, 0.1]})


def test_reported_intervals_cover_the_truth():
    """Items are drawn evenly, so any list's recall is k in 40, and no lead is real."""
    covered, level = [], []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        times = pd.to_datetime(rng.integers(10**7, size=800), unit="s")
        log = pd.DataFrame({"user": rng.integers(80, size=800), "item": rng.integers(40, size=800), "time": times})
        report = evaluate(log, mode="item", random_state=seed)
        covered += ((report["recall_low"] < 0.25) & (report["recall_high"] > 0.25)).tolist()
        level += ((report["lead_low"] <= 0) & (report["lead_high"] >= 0))[1:].tolist()
        assert (report["recall_high"] - report["recall_low"]).max() < 0.22
    assert min(np.mean(covered), np.mean(level)) > 0.88
