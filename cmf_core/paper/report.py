"""The results beside those of Szwabe, Misiorek and Ciesielczyk (Schedae Informaticae 24, 2015)."""

import os

from cmf_core.paper.experiment import Results
from cmf_core.reporting.plots import bar_chart

# Table 2: mean and deviation.
PUBLISHED_AUROC = {
    "2-mode CF": (0.527, 0.004),
    "HOSVD": (0.562, 0.004),
    "NRI": (0.550, 0.004),
    "NRI+HOSVD": (0.549, 0.004),
    "CMF": (0.585, 0.004),
    "R-CMF": (0.582, 0.005),
}
# Table 3: seconds to build and to query.
PUBLISHED_SECONDS = {
    "HOSVD": (48.6, 28.7),
    "NRI": (9.0, 77.7),
    "NRI+HOSVD": (9.1, 20.9),
    "CMF": (9.1, 77.7),
    "R-CMF": (9.2, 20.9),
}


def format_tables(results: Results) -> str:
    def title(name: str) -> str:
        return f"{name + ('' if name in PUBLISHED_AUROC else ' *'):<24}"

    lines = ["Table 2: AUROC (mean +/- deviation)", f"{'method':<24}{'here':>17}{'paper':>19}"]
    for name, score in results["auroc"].items():
        published = "{:.3f} +/- {:.3f}".format(*PUBLISHED_AUROC[name]) if name in PUBLISHED_AUROC else "-"
        lines.append(f"{title(name)}{score['mean']:>7.3f} +/- {score['std']:.3f}{published:>19}")
    lines += [
        "",
        "Table 3: seconds (the paper's are from other hardware, on one thread)",
        f"{'method':<24}{'build':>9}{'query':>9}{'paper build':>14}{'paper query':>14}",
    ]
    for name, seconds in results["seconds"].items():
        build, query = PUBLISHED_SECONDS.get(name, ("-", "-"))
        lines.append(f"{title(name)}{seconds['build']:>9.4f}{seconds['query']:>9.4f}{build:>14}{query:>14}")
    return "\n".join([*lines, "", "* not from the paper"])


def plot_results(results: Results, source: str, path: str | os.PathLike[str]) -> None:
    series = {
        source: {name: score["mean"] for name, score in results["auroc"].items()},
        "the paper, on MovieLens 100K": {name: mean for name, (mean, _) in PUBLISHED_AUROC.items()},
    }
    bar_chart(series, "AUROC", path, base=0.5)
