"""One small fitted model of each kind, for the tests of what they all share."""

from logs import make_log, with_genre_lists

import cmf_core

EVENTS = with_genre_lists(make_log(300, n_users=20, n_items=9))
LATER = with_genre_lists(make_log(60, n_users=24, n_items=12, seed=1))


def outcomes(events):
    return (events["item"] % 3 + events["weekend"]).to_numpy()


MAKERS = {
    "cmf": lambda: cmf_core.CMF(dims={"user": 8}).fit(EVENTS),
    "reduced": lambda: MAKERS["cmf"]().reduce({"user": 3, "genre": 2}),
    "classifier": lambda: cmf_core.CMFClassifier().fit(EVENTS, outcomes(EVENTS) > 1),
    "regressor": lambda: cmf_core.CMFRegressor().fit(EVENTS, outcomes(EVENTS)),
    "ranker": lambda: cmf_core.CMFRanker().fit(EVENTS),
}


def scores_of(model, events):
    return model.query(events) if hasattr(model, "query") else model.raw_score(events)


def learn_more(model, events=LATER):
    if hasattr(model, "query"):
        return model.partial_fit(events)
    return model.partial_fit(events, outcomes(events) > 1 if hasattr(model, "classes_") else outcomes(events))
