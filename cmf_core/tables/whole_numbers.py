"""Whole numbers are ids, unless their values show them to be times or quantities."""

import numpy as np
from scipy.special import fdtrc

from cmf_core.arrays.types import Array, ArrowArray
from cmf_core.reporting.warnings import warn
from cmf_core.tables import epochs
from cmf_core.tables.arrays import to_arrow, to_floats
from cmf_core.tables.cells import is_list, read_cells
from cmf_core.tables.dependence import determines
from cmf_core.tables.modes import quantile_edges
from cmf_core.tables.numbering import is_text
from cmf_core.tables.patterns import matches
from cmf_core.tables.source import Column
from cmf_core.tables.table import Table

YEAR = 365 * epochs.DAY
GLANCE = 64
RHYTHM = 12  # Rayleigh's statistic, which ids with no hour of the day pass once in 160,000 columns
THIN_LABELS = 10  # rows to a value, below which a label learns too little to be worth keeping
MANY_VALUES = 50
SIGNIFICANCE = 1e-4  # so low because a wide table has many columns of ids to test
ORDINAL_EVENTS, ORDINAL_BINS = 30_000, 10


def are_times(table: Table, column: Column) -> bool:
    """Whether whole numbers count time. Raises ColumnError where they could as well be ids."""
    if epochs.likely_notation(_glance(column)) is None:
        _warn_of_days(column)
        return False
    numbers = table.numbers(column.name).values
    numbers = numbers[np.isfinite(numbers)]
    notation = epochs.likely_notation(numbers)
    numbers = numbers[numbers > 0]
    distinct = np.unique(numbers)
    if notation is None or len(distinct) < 3:
        return False
    if notation == epochs.DIGITS:
        return True
    ticks = epochs.TICKS_PER_SECOND[notation]
    seconds = distinct[distinct >= epochs.LIKELY_SECONDS[0] * ticks] / ticks
    span, steps = np.ptp(seconds), np.diff(seconds)
    if len(steps) > 3 and not (steps % (60 if ticks == 1 else 1)).any():
        return True  # rounded, as ids never are
    consecutive = len(steps) > 0 and np.median(steps) * ticks <= 2
    if span < 600 or (consecutive and span < epochs.DAY):
        return False
    # Ids that come in runs share an hour of the day too, so each quarter of an hour counts once.
    if span > 7 * epochs.DAY and _has_rhythm(np.unique(seconds // 900) * 900):
        return True
    if span > 12 * YEAR:
        return False
    if not consecutive and 2 * len(distinct) > len(numbers):
        return True
    if consecutive or _marks_occasions(table, column):
        cause = f"may hold times since 1970 or ids; say which with {column.roles('time', 'label')}"
        raise column.error(None, cause)
    return False


def are_quantities(table: Table, column: Column, outcome: Array) -> bool:
    """Whether values are too thinly spread to learn as labels, and their size predicts the outcome better."""
    if len(outcome) < 2 * MANY_VALUES:
        return False
    n_values = len(read_cells(column.values).texts)
    if n_values < max(MANY_VALUES, len(outcome) / THIN_LABELS):
        return False
    if is_text(column.kind) and matches(column.plain(), r"0\d+").any():
        return False
    numbers = _numerals(column) if is_text(column.kind) else to_floats(column.plain())
    known = np.isfinite(numbers)
    values, labels = np.unique(numbers[known], return_inverse=True)
    outcome = outcome[known] - outcome[known].mean()
    bins = np.searchsorted(quantile_edges(values), values, "right")
    means = np.bincount(labels, outcome) / np.bincount(labels)
    if not _differ_by_group(means, bins):
        return False
    return _held_out_error(outcome, bins[labels]) < _held_out_error(outcome, labels)


def follows_size(by_label: Array, labels: Array, outcome: Array) -> bool:
    """Whether coarse bins of the labels' numbers predict the outcome nearly as well as the labels do."""
    step = len(labels) // ORDINAL_EVENTS + 1
    labels, outcome = labels[::step], outcome[::step] - outcome[::step].mean()
    bins = np.searchsorted(quantile_edges(by_label, ORDINAL_BINS), by_label, "right")[labels]
    by_size, alone = (outcome.var() - _held_out_error(outcome, groups) for groups in (bins, labels))
    return bool(by_size > max(0.9 * alone, 5 * outcome.var() / len(outcome)))


def numerals(texts: ArrowArray) -> Array:
    """Labels' texts as numbers, and NaN for any other. With a leading zero, digits are a code."""
    plain = matches(texts, r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:e[-+]?\d+)?")
    numbers = np.full(len(texts), np.nan)
    numbers[plain] = to_floats(texts.filter(to_arrow(plain)))
    return numbers


def _numerals(column: Column) -> Array:
    """NaN for any other text, which is named later if the column is to hold numbers."""
    texts = column.plain()
    whole = matches(texts, r"-?\d+(?:\.0*)?")
    numbers = np.full(len(texts), np.nan)
    numbers[whole] = to_floats(texts.filter(to_arrow(whole)))
    return numbers


def _glance(column: Column) -> Array:
    some = column._replace(values=column.sample(GLANCE))
    numbers = _numerals(some) if is_text(column.kind) else to_floats(some.values)
    return numbers[np.isfinite(numbers) & (numbers > 0)]


def _warn_of_days(column: Column) -> None:
    if column.source.untyped and epochs.may_be_days(_glance(column)):
        numbers = _numerals(column)
        if epochs.may_be_days(numbers[np.isfinite(numbers)]):
            choices = column.roles("time", "label")
            warn(column.describe(None, f"may hold a spreadsheet's day numbers; say which with {choices}"))


def _has_rhythm(seconds: Array) -> bool:
    """Rayleigh's test: whether the times gather at some hour of the day."""
    return bool(abs(np.exp(2j * np.pi * seconds / epochs.DAY).sum()) ** 2 > RHYTHM * len(seconds))


def _marks_occasions(table: Table, column: Column) -> bool:
    """Whether each repeated value belongs to one of many people, as a basket's time does, and also an order's id."""
    own = read_cells(column.values)
    for name in table.names:
        if name != column.name and not is_list(table.column(name).type):
            other = read_cells(table.column(name))
            if 10 <= len(other.texts) <= 0.8 * len(own.texts) and determines(own.codes, other.codes):
                return True
    return False


def _differ_by_group(values: Array, groups: Array) -> bool:
    """A one-way analysis of variance."""
    sizes = np.bincount(groups)
    between = float((np.bincount(groups, values) ** 2 / np.maximum(sizes, 1)).sum() - values.sum() ** 2 / len(values))
    within = max(float(values.var() * len(values)) - between, 1e-300)
    n_between, n_within = len(sizes) - 1, len(values) - len(sizes)
    return n_between > 0 and bool(fdtrc(n_between, n_within, between / n_between / (within / n_within)) < SIGNIFICANCE)


def _held_out_error(outcome: Array, groups: Array) -> float:
    """Of each group's mean, leaving one row out, at the best of a few pseudo-counts."""
    others, n_others = np.bincount(groups, outcome)[groups] - outcome, np.bincount(groups)[groups] - 1
    return min(float(np.mean((outcome - others / (n_others + prior)) ** 2)) for prior in (0.1, 1, 10))
