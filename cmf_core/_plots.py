"""The one chart that the package draws."""

import os
from collections.abc import Mapping
from typing import Any

from cmf_core._extras import import_extra


def bar_chart(
    series: Mapping[str, Mapping[str, float]], measure: str, path: str | os.PathLike[str] | None, base: float = 0
) -> Any:
    """A matplotlib figure of horizontal bars that grow from `base`, saved to `path` if there is one."""
    names = list(dict.fromkeys(name for values in series.values() for name in values))
    figure_type = import_extra("matplotlib.figure", "plot").Figure
    figure = figure_type(figsize=(7, 1.2 + 0.28 * len(names) * len(series)), layout="constrained")
    axes, height = figure.subplots(), 0.8 / len(series)
    for number, (title, values) in enumerate(series.items()):
        places = [names.index(name) + (number + 0.5) * height - 0.4 for name in values]
        bars = axes.barh(places, [value - base for value in values.values()], height, left=base, label=title)
        axes.bar_label(bars, [f"{value:.3f}" for value in values.values()], padding=2, fontsize=8)
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set_xlabel(measure)
    axes.margins(x=0.1)
    axes.invert_yaxis()
    if len(series) > 1:
        figure.legend(loc="outside upper center", ncols=len(series), frameon=False)
    if path is not None:
        figure.savefig(path, dpi=150)
    return figure
