"""Judging predictors of a target column."""

from collections.abc import Callable, Sequence

import numpy as np

from cmf_core.arrays.types import Array, Name
from cmf_core.estimators.classifier import CMFClassifier
from cmf_core.estimators.regressor import CMFRegressor
from cmf_core.evaluation import metrics
from cmf_core.evaluation.means import label_means
from cmf_core.evaluation.metrics import Figure
from cmf_core.evaluation.trial import Comparison, Entry, Trial, joint_codes, timed
from cmf_core.tables.cells import read_cells
from cmf_core.tables.columns import as_arrow
from cmf_core.tables.encoder import Encoder
from cmf_core.tables.outcomes import positive_class, read_outcome
from cmf_core.tables.table import Table

BASELINE_FLOOR = 0.01  # keeps a baseline's probabilities off zero, where one miss would decide its log-loss


def read_target(tables: Sequence[Table], target: Name, kind: str | None) -> tuple[Array, Array | None]:
    """Class numbers and the sorted classes, or numbers and None, for the rows of the tables in turn."""
    kind, values = read_outcome(tables[0], target, kind)
    values = np.concatenate([values, *(read_outcome(table, target, kind)[1] for table in tables[1:])])
    if kind == "regressor":
        return values, None
    cells = read_cells(as_arrow(values))
    classes = np.empty(len(cells.texts), values.dtype)
    classes[cells.codes] = values
    return np.argsort(np.argsort(classes))[cells.codes], np.sort(classes)


def compare_predictions(
    trial: Trial, model: CMFClassifier | CMFRegressor, known: Array, truth: Array, classes: Array | None
) -> Comparison:
    """`known` and `truth` are the outcomes of the two sides."""
    n_classes = 0 if classes is None else len(classes)
    positive = None if classes is None else positive_class(classes.tolist())
    outcomes = np.array([known == number for number in range(n_classes)] if n_classes else [known], float)

    def overall() -> Callable[[], Array]:
        means = np.average(outcomes, axis=1, weights=trial.train_weights)
        return lambda: np.tile(means, (len(truth), 1))

    def by_label() -> Callable[[], Array]:
        # Bins come from the training events; the test events' labels are only numbered here.
        encoder = Encoder.plan(trial.train, trial.roles, outcomes[-1])
        sides = (encoder.read(table, model.n_threads).values() for table in (trial.train, trial.test))
        seen, asked = zip(*map(joint_codes, *sides, strict=True), strict=True)
        means = np.column_stack([label_means(seen, own, asked, trial.train_weights) for own in outcomes])
        if not n_classes:
            return lambda: means.clip(known.min(), known.max())
        means = means.clip(BASELINE_FLOOR * outcomes.mean(axis=1) + 1e-12)
        return lambda: np.asarray(means / means.sum(axis=1, keepdims=True))

    def ours() -> Callable[[], Array]:
        if isinstance(model, CMFRegressor):
            regressor = model.fit(trial.train, known, trial.train_weights)
            return lambda: regressor.predict(trial.test)[:, None]
        classifier = model.partial_fit(trial.train, known, np.arange(n_classes), trial.train_weights)
        return lambda: classifier.predict_proba(trial.test)

    def measure(predictions: Array) -> dict[str, Figure]:
        weights = trial.test_weights
        if not n_classes:
            return {"rmse": metrics.rmse(truth, predictions[:, 0], weights)}
        # With no class that is plainly "yes": the mean over those in the test events, each against the rest.
        judged = np.unique(truth) if positive is None else [positive]
        by_class = [metrics.separation(truth == number, predictions[:, number], weights) for number in judged]
        auroc, precision = (_mean(figures) for figures in zip(*by_class, strict=True))
        return {
            "auroc": auroc,
            "average_precision": precision,
            "log_loss": metrics.log_loss(truth, predictions, weights),
        }

    entries = []
    for name, fit in {model.kind: ours, "label means": by_label, "overall mean": overall}.items():
        predict, fit_seconds = timed(fit)
        predictions, predict_seconds = timed(predict)
        entries.append(Entry(name, measure(predictions), fit_seconds, predict_seconds))
    assert trial.units is not None
    return Comparison(entries, trial.units, trial.held_out)


def _mean(figures: Sequence[Figure]) -> Figure:
    values, influences = zip(*figures, strict=True)
    return Figure(float(np.mean(values)), np.mean(influences, axis=0))
