import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cmf_core import CMFRanker, load
from cmf_core.ranker.clock import Clock
from cmf_core.tables.epochs import DAY

rng = np.random.default_rng(0)
users = rng.integers(200, size=5000)
LOG = pd.DataFrame(
    {
        "user": users,
        "item": users % 10 + 10 * rng.geometric(0.2, 5000),
        "time": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(180 * DAY, size=5000), unit="s"),
    }
)


def late(days, item=11):
    return pd.DataFrame({"user": [999], "item": [item], "time": [pd.Timestamp("2020-06-28") + pd.Timedelta(days=days)]})


def firsts(model):
    return np.asarray(model.recommend(np.arange(200), k=1)["item"])


@given(st.lists(st.sampled_from([1, 1, 1, 1, 2, 14, 16, 400]), max_size=40))
def test_readings_keep_their_order_and_give_the_real_times_back(gaps):
    days = 18_000.0 + np.cumsum([0, *gaps])
    clock, times = Clock.of(days), days * DAY + 12_345
    assert np.array_equal(clock.real(clock.reading(times)), times)
    expected = [gap if gap - 1 <= clock.longest else 1 + clock.kept for gap in gaps]
    assert (np.diff(clock.reading(times)) / DAY).tolist() == expected
    between = np.linspace(times[0] - DAY, times[-1] + DAY, 999)
    assert (np.diff(clock.reading(between)) > 0).all()
    np.testing.assert_allclose(clock.real(clock.reading(between)), between, rtol=0, atol=1e-3)


@pytest.mark.parametrize("gaps", [[1] * 100 + [12] + [1] * 100, [30, 31] * 6, [365] * 5, [1] * 2000 + [60]])
def test_holidays_and_coarse_clocks_are_no_silences(gaps):
    assert not len(Clock.of(np.cumsum([0.0, *gaps])).silences)


def test_an_event_long_after_the_rest_takes_over_no_lists(tmp_path):
    streamed = CMFRanker(user="user", auto_refit=False).fit(LOG).partial_fit(late(1000))
    streamed.save(tmp_path / "model.cmf")
    assert np.array_equal(firsts(load(tmp_path / "model.cmf")), firsts(streamed))
    whole = CMFRanker(user="user").fit(pd.concat([LOG, late(1000)]))
    for model in streamed, whole:
        assert (firsts(model) % 10 == np.arange(200) % 10).mean() > 0.9
    assert np.array_equal(firsts(streamed.refit()), firsts(whole))


def test_the_length_of_a_silence_changes_no_score():
    def scores(days):
        model = CMFRanker(user="user").fit(LOG).partial_fit(late(days))
        return model.query(late(days + 2, 21), history=late(days + 1, 31))

    assert scores(70) == scores(700)


def test_events_that_fill_a_silence_later_get_their_real_times_back():
    between = LOG.assign(time=LOG["time"] + pd.Timedelta(days=180))[:500]
    model = CMFRanker(user="user", auto_refit=False).fit(pd.concat([LOG, late(185)])).partial_fit(between).refit()
    times = np.sort(pd.concat([LOG, late(185), between])["time"].to_numpy("M8[s]").astype(float))
    assert not len(model._fitted.current.clock.silences)
    np.testing.assert_allclose(np.sort(model._fitted.stock().events.times), times, rtol=0, atol=1e-3)
