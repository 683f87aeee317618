"""A report in one sentence, and in one chart."""

import os
from typing import Any, NamedTuple

import numpy as np

from cmf_core.arrays.types import TableLike
from cmf_core.evaluation.metrics import LOWER_IS_BETTER
from cmf_core.reporting.plots import Bar, interval_chart
from cmf_core.tables.table import as_table

# The metrics that may come first: each one's name, what it means, and the value of no skill.
_METRICS = {
    "ndcg": ("nDCG", "how high the lists place what users really chose (higher is better; 1 is perfect)", 0.0),
    "auroc": ("AUROC", "how well the scores tell the classes apart (higher is better; 0.5 is chance)", 0.5),
    "rmse": ("RMSE", "the typical error of a prediction (lower is better)", 0.0),
}


class _Reading(NamedTuple):
    rows: list[dict[Any, Any]]
    metric: str
    title: str  # of the metric
    rival: dict[Any, Any]  # the best baseline's row

    @classmethod
    def of(cls, report: TableLike) -> _Reading:
        table = as_table(report, "report")
        metric = next((name for name in _METRICS if name in table.columns), None)
        if metric is None or table.n_rows < 2 or not {"model", "lead_low", "held_out"} <= table.columns.keys():
            raise ValueError("report must be a table that evaluate gave, with all its rows and columns")
        columns = ([np.nan if v is None else v for v in table.column(name).to_pylist()] for name in table.names)
        rows = [dict(zip(table.names, row, strict=True)) for row in zip(*columns, strict=True)]
        best = min if metric in LOWER_IS_BETTER else max
        title = _METRICS[metric][0] + (f"@{rows[0]['k']}" if "k" in table.columns else "")
        return cls(rows, metric, title, best(rows[1:], key=lambda row: row[metric]))

    @property
    def headline(self) -> str:
        low, high = self.rival["lead_low"], self.rival["lead_high"]
        outcome = "is better than" if low > 0 else "is worse than" if high < 0 else "cannot be told apart from"
        return f"{self.rows[0]['model']} {outcome} the best baseline, {self.rival['model']}"

    def number(self, value: float, sign: str = "") -> str:
        """With decimals enough to show the width of the lead's interval, and on which side of zero its ends are."""
        low, high = self.rival["lead_low"], self.rival["lead_high"]
        finest = min((high - low) / 10, abs(low), abs(high))
        decimals = int(np.clip(-np.floor(np.log10(finest)), 0, 6)) if finest > 0 else 3
        return f"{value:{sign},.{decimals}f}"

    def lead(self, row: dict[Any, Any]) -> tuple[str, str]:
        low, high = (self.number(row[name], "+") for name in ("lead_low", "lead_high"))
        return self.number(row["lead"], "+"), f"{low} to {high}"


def verdict(report: TableLike) -> str:
    """Say in one sentence whether the model beats the best baseline.

    Parameters
    ----------
    report : table
        What `cmf_core.evaluate` gave.

    Returns
    -------
    str
        With both figures, and the paired interval of the lead.

    Examples
    --------
    >>> from cmf_core import evaluate
    >>> log = {"user": [n % 20 for n in range(400)], "liked": [n % 2 for n in range(400)], "id": range(400)}
    >>> report = evaluate(log, target="liked", roles={"id": "ignore"})
    >>> verdict(report).startswith("CMFClassifier cannot be told apart from the best baseline")
    True
    """
    reading = _Reading.of(report)
    ours, rival = reading.rows[0], reading.rival
    if np.isnan(rival["lead_low"]):
        return f"{reading.headline}, as too little was held out: {ours['held_out']}."
    figures = " against ".join(reading.number(row[reading.metric]) for row in (ours, rival))
    lead, interval = reading.lead(rival)
    return (
        f"{reading.headline} ({reading.title} {figures}; lead {lead}, 95% interval {interval}), on {ours['held_out']}."
    )


def draw(report: TableLike, path: str | os.PathLike[str]) -> None:
    """Chart the first metric: the model, and then the baselines from the best down."""
    reading = _Reading.of(report)
    (ours, *others), metric = reading.rows, reading.metric
    bars = [
        Bar(
            row["model"],
            row[metric],
            row[f"{metric}_low"],
            row[f"{metric}_high"],
            reading.number(row[metric]),
            "" if row is ours else "{}  ({})".format(*reading.lead(row)),
        )
        for row in (ours, *sorted(others, key=lambda row: row["lead"]))
    ]
    _, meaning, base = _METRICS[metric]
    interval_chart(
        bars,
        title=reading.headline,
        subtitle=f"Tested on {ours['held_out']}.",
        measure=f"{reading.title}: {meaning}",
        aside="The model's lead",
        footnote="Whiskers and brackets are 95% intervals. A lead is clear where its interval does not include zero.",
        base=base,
    ).savefig(path, dpi=150, bbox_inches="tight", pad_inches=0.25)
