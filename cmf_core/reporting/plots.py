"""The charts that the package draws."""

import os
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from cmf_core.runtime.extras import import_extra

_ACCENT, _MUTED, _INK, _FAINT = "#2a6fb0", "#b9c0c8", "#1f2933", "#5f6b76"


class Bar(NamedTuple):
    name: str
    value: float
    low: float
    high: float
    label: str
    aside: str  # in a column at the right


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


def interval_chart(
    bars: Sequence[Bar], *, title: str, subtitle: str, measure: str, aside: str, footnote: str, base: float = 0
) -> Any:
    """A matplotlib figure of horizontal bars with whiskers, in which the first stands out."""
    lines = textwrap.wrap(subtitle, 122)
    width, above, below = 9.5, 0.95 + 0.2 * len(lines), 1.05  # inches
    height, left = above + below + 0.48 * len(bars), 0.5 + 0.085 * max(len(bar.name) for bar in bars)
    figure = import_extra("matplotlib.figure", "plot").Figure(figsize=(width, height))
    axes = figure.add_axes((left / width, below / height, (6.6 - left) / width, 1 - (above + below) / height))

    def write(x: float, y: float, text: str, **style: Any) -> None:
        figure.text(x / width, y / height, text, parse_math=False, **{"color": _FAINT, "fontsize": 10} | style)

    write(0.3, height - 0.25, title, va="top", fontsize=13, weight="bold", color=_INK)
    write(0.3, height - 0.6, "\n".join(lines), va="top")
    write(6.85, height - above, aside, va="bottom", weight="bold", color=_INK)
    write(0.3, 0.47, measure, color=_INK)
    write(0.3, 0.2, footnote, fontsize=9)
    for place, bar in enumerate(bars):
        axes.barh(place, bar.value - base, 0.62, left=base, color=_MUTED if place else _ACCENT)
        axes.plot([bar.low, bar.high], [place, place], "|-", color=_INK, linewidth=1, markersize=7)
        end = max(base, bar.value, bar.high), place
        axes.annotate(bar.label, end, (6, 0), textcoords="offset points", va="center", color=_INK, fontsize=10)
        write(6.85, height - above - 0.48 * (place + 0.5), bar.aside, va="center")
    axes.set_yticks(range(len(bars)), [bar.name for bar in bars], parse_math=False, color=_INK)
    axes.get_yticklabels()[0].set_fontweight("bold")
    axes.set_ylim(len(bars) - 0.5, -0.5)
    axes.margins(x=0.16)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color(_MUTED)
    axes.tick_params(axis="x", colors=_FAINT, labelsize=9)
    axes.tick_params(axis="y", length=0)
    return figure
