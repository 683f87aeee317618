import numpy as np
import pytest
from models import EVENTS, LATER, MAKERS, learn_more, scores_of

from cmf_core import CMF


@pytest.mark.parametrize("kind", ["cmf", "classifier", "regressor", "ranker"])
def test_an_empty_batch_changes_nothing(kind):
    model = MAKERS[kind]()
    before = scores_of(model, EVENTS)
    assert np.array_equal(scores_of(learn_more(model, LATER[:0]), EVENTS), before)
    assert model.n_events_ == len(EVENTS)


def test_weights_in_the_place_of_y_are_refused():
    with pytest.raises(TypeError, match="sample_weight="):
        CMF().fit(EVENTS, np.ones(len(EVENTS)))
