import numpy as np
import pandas as pd
import pytest
from logs import clustered_log, with_genre_lists
from sklearn import metrics as sk

from cmf_core import CMFClassifier, CMFRanker, CMFRegressor, evaluate
from cmf_core.evaluation import splits
from cmf_core.evaluation.report import verdict

LOG = clustered_log(3000)
RATED = LOG.assign(rating=LOG["item"] % 3 + LOG["user"] % 2 + np.random.default_rng(0).integers(2, size=len(LOG)))
TIMES = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.random.default_rng(1).permutation(len(LOG)), "h")
TOSSES = LOG.assign(time=TIMES, liked=np.random.default_rng(0).random(len(LOG)) < 0.5)


@pytest.mark.parametrize("options", [{}, {"split": "random"}])
@pytest.mark.parametrize("dropped", [[], ["time"]])
def test_a_log_loaded_twice_gains_neither_skill_nor_certainty(options, dropped):
    log = TOSSES.drop(columns=dropped)
    once, twice = (evaluate(pd.concat([log] * n), target="liked", **options) for n in (1, 2))
    assert twice["auroc"].between(0.43, 0.57).all()
    widths = [(own["auroc_high"] - own["auroc_low"])[1] for own in (once, twice)]
    assert widths[1] == pytest.approx(widths[0], rel=0.1)


def test_a_configured_model_matches_a_fit_by_hand_and_is_left_alone(tmp_path):
    model = CMFRegressor(rank=2, roles={"genre": "ignore"}, random_state=5)
    before = repr(model)
    table = evaluate(RATED, target="rating", model=model, plot=tmp_path / "plot.png").set_index("model")
    assert repr(model) == before
    assert not model.__sklearn_is_fitted__()
    rows, X, y = splits.at_random(np.arange(len(RATED)), 0), RATED.drop(columns="rating"), RATED["rating"]
    assert list(table)[:3] == ["rmse", "fit_seconds", "predict_seconds"]
    by_hand = sk.root_mean_squared_error(y[~rows], model.fit(X[rows], y[rows]).predict(X[~rows]))
    assert table["rmse"]["CMFRegressor"] == pytest.approx(by_hand)
    assert table["rmse"]["overall mean"] == pytest.approx(np.sqrt(np.mean((y[~rows] - y[rows].mean()) ** 2)))
    assert table["rmse"]["label means"] < 0.6
    assert table["lead_low"]["overall mean"] > 0.3
    assert (tmp_path / "plot.png").stat().st_size > 1000


@pytest.mark.parametrize("model", [None, CMFClassifier()])
def test_own_test_events_give_the_figures_of_the_same_split(model):
    log = with_genre_lists(RATED).assign(time=TIMES)
    split = evaluate(log, target="rating", model=model)
    late = log["time"] >= split["cut"][0]
    own = evaluate(log[~late], test=log[late][log.columns[::-1]], target="rating", model=model)
    figures = [name for name in own if name != "held_out" and "seconds" not in name]
    pd.testing.assert_frame_equal(own[figures], split[figures])
    assert own["held_out"][0] == "the 600 test events given"


def test_copies_among_own_test_events_are_counted():
    with pytest.warns(UserWarning, match="100 of the 1,000 test events are copies"):
        evaluate(TOSSES[:2100], test=TOSSES[2000:], target="liked")


def test_a_table_of_few_distinct_rows_says_how_to_tell_events_apart():
    log = pd.DataFrame({"genre": LOG["genre"], "liked": LOG["item"] % 2 == 0})
    with pytest.warns(UserWarning, match="add a column of ids"):
        evaluate(log, target="liked")
    assert evaluate(log.reset_index(), target="liked", roles={"index": "ignore"})["auroc"][0] > 0.99


def test_auto_needs_one_clock_that_runs():
    def held_out(**columns):
        return evaluate(RATED.assign(**columns), target="rating")["held_out"][0]

    assert "latest" in held_out(time=TIMES.where(np.arange(len(LOG)) % 50 > 0))
    assert "at random" in held_out(time=TIMES[0])
    assert "at random" in held_out(time=TIMES, born=TIMES[::-1])


def test_test_events_of_one_class_give_no_verdict():
    report = evaluate(TOSSES.assign(liked=TOSSES["liked"] & (TIMES < "2024-02-01")), target="liked")
    assert "too little was held out" in verdict(report)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either target"),
        ({"target": "stars"}, "target names 'stars'"),
        ({"mode": "item", "split": "labels"}, "needs by"),
        ({"mode": "item", "split": "last"}, "needs by"),
        ({"mode": "item", "by": "user"}, "by needs split='time' or split='labels'"),
        ({"mode": "item", "by": "user", "split": "random"}, "no use in a random split"),
        ({"mode": "item", "split": "time", "by": "genre"}, "column 'genre'"),
        ({"mode": "item", "model": "regressor"}, "needs target"),
        ({"mode": "item", "given": "place"}, "given names 'place'"),
        ({"mode": "item", "test": RATED[["item"]]}, "test lacks the column 'user'"),
        ({"mode": "item", "test": RATED, "split": "time"}, "have no use"),
        ({"model": CMFRanker(user="who")}, "user names 'who'"),
        ({"target": "rating", "model": CMFRanker()}, "takes mode"),
        ({"target": "rating", "given": "genre"}, "given is for lists"),
        ({"target": "rating", "split": "last"}, "is for lists"),
        ({"target": "rating", "test": LOG}, "test lacks the column 'rating'"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        evaluate(RATED, **options)
