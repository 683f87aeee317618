"""Judging predictors of a target column."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cmf_core._types import Array, Name
from cmf_core.estimators.classifier import Classifier
from cmf_core.estimators.regressor import Regressor
from cmf_core.evaluation import metrics
from cmf_core.evaluation.means import label_means
from cmf_core.evaluation.trial import Contest, Trial
from cmf_core.tables.cells import read_cells
from cmf_core.tables.columns import as_arrow
from cmf_core.tables.encoder import Encoder
from cmf_core.tables.outcomes import positive_class, read_outcome
from cmf_core.tables.table import Table

BASELINE_FLOOR = 0.01  # keeps a baseline's probabilities off zero, where one miss would decide its log-loss


def read_target(table: Table, target: Name, model: str | None) -> tuple[Array, Array | None]:
    """Class numbers and the sorted classes, or numbers and None."""
    kind, values = read_outcome(table, target, model)
    if kind == "regressor":
        return values, None
    cells = read_cells(as_arrow(values))
    classes = np.empty(len(cells.texts), values.dtype)
    classes[cells.codes] = values
    return np.argsort(np.argsort(classes))[cells.codes], np.sort(classes)


def prediction_contest(trial: Trial, y: Array, classes: Array | None) -> Contest:
    n_classes = 0 if classes is None else len(classes)
    positive = None if classes is None else positive_class(classes.tolist())
    known, truth = y[trial.training], y[~trial.training]
    outcomes = np.array([known == number for number in range(n_classes)] if n_classes else [known], float)

    def overall() -> Callable[[], Array]:
        means = np.average(outcomes, axis=1, weights=trial.train_weights)
        return lambda: np.tile(means, (len(truth), 1))

    def by_label() -> Callable[[], Array]:
        # Bins come from the training events; the test events' labels are only numbered here.
        encoder = Encoder.plan(trial.train, trial.options["roles"], outcomes[-1])
        codes = [cells.codes for cells in encoder.read(trial.whole, trial.options["n_threads"]).values()]
        seen, asked = ([column[rows] for column in codes] for rows in (trial.training, ~trial.training))
        means = np.column_stack([label_means(seen, own, asked, trial.train_weights) for own in outcomes])
        if not n_classes:
            return lambda: means.clip(known.min(), known.max())
        means = means.clip(BASELINE_FLOOR * outcomes.mean(axis=1) + 1e-12)
        return lambda: np.asarray(means / means.sum(axis=1, keepdims=True))

    def ours() -> Callable[[], Array]:
        if not n_classes:
            regressor = Regressor(**trial.options).fit(trial.train, known, trial.train_weights)
            return lambda: regressor.predict(trial.test)[:, None]
        classifier = Classifier(**trial.options).partial_fit(
            trial.train, known, np.arange(n_classes), trial.train_weights
        )
        return lambda: classifier.predict_proba(trial.test)

    def measure(predictions: Any) -> dict[str, float]:
        weights = trial.test_weights
        if not n_classes:
            return {"rmse": metrics.rmse(truth, predictions[:, 0], weights)}
        # With no class that is plainly "yes": the mean over those in the test events, each against the rest.
        judged = np.unique(truth) if positive is None else [positive]
        pairs = [(truth == number, predictions[:, number], weights) for number in judged]
        return {
            "auroc": float(np.mean([metrics.auroc(*pair) for pair in pairs])),
            "average_precision": float(np.mean([metrics.average_precision(*pair) for pair in pairs])),
            "log_loss": metrics.log_loss(truth, predictions, weights),
        }

    name = (Classifier if n_classes else Regressor).kind
    return Contest({name: ours, "label means": by_label, "overall mean": overall}, measure)
