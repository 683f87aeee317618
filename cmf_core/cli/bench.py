"""`cmf-core bench`: the paper's experiment."""

import argparse
import json
import sys

from cmf_core.arrays.checks import check_integer
from cmf_core.paper import data, experiment, report
from cmf_core.reporting.progress import progress_bar
from cmf_core.runtime.extras import import_extra


def run(arguments: argparse.Namespace) -> None:
    runs = check_integer(arguments.runs, "--runs", least=1)
    if arguments.plot:
        import_extra("matplotlib", "plot")  # before the work, not after it
    if arguments.data is not None or arguments.download:
        source, events = (
            "MovieLens 100K",
            data.read_movielens(data.download() if arguments.download else arguments.data),
        )
        heading = f"{source}: {len(events):,} ratings, {runs} splits that each train on a tenth."
    else:
        source, events = "generated events", data.generate_events()
        heading = (
            f"Offline, on generated events with planted structure, over {runs} splits. These AUROCs cannot be\n"
            "compared with the paper's: for that, give MovieLens 100K with --download or --data."
        )
    print(heading, end="\n\n", file=sys.stderr if arguments.json else sys.stdout)
    with progress_bar(None, runs, "splits", "splits") as advance:
        results = experiment.run_experiment(events, runs, advance)
    print(json.dumps(results, indent=2) if arguments.json else report.format_tables(results))
    if arguments.plot:
        report.plot_results(results, source, arguments.plot)
