"""`cmf-core fit --model cmf` on 10M rows of strings, beside the time of reading them alone.

    python bench/command_line.py [csv] [parquet]

Every contestant is a process of its own, timed from its start to its end.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from _timing import fair_environment, print_header, print_row, show_time, verdict, wanted

N_EVENTS = 10_000_000
LABELS = {"user": 200_000, "item": 30_000, "place": 20, "day": 7}
TARGET = 1.5
REPEATS = 3

# Run in a process too, since a child's peak memory starts from its parent's.
WRITE = f"""
import sys, numpy as np, pyarrow as pa, pyarrow.csv, pyarrow.parquet
rng = np.random.default_rng(0)
table = pa.table({{
    name: pa.array([f"{{name}}{{i}}" for i in range(count)]).take(rng.integers(count, size={N_EVENTS}))
    for name, count in {LABELS}.items()
}})
if sys.argv[1].endswith("csv"):
    pyarrow.csv.write_csv(table, sys.argv[1], pyarrow.csv.WriteOptions(quoting_style="none"))
else:
    pyarrow.parquet.write_table(table, sys.argv[1])
"""
OWN_READER = f"""
import sys
from cmf_core.cli.startup import shorten_startup
shorten_startup()
from cmf_core.files.options import ReadOptions
from cmf_core.files.source import read_batches
assert sum(map(len, read_batches(sys.argv[1:], ReadOptions(encoded=True)))) == {N_EVENTS}
"""
BARE_ARROW = {
    "csv": "import sys, pyarrow.csv as csv; sum(map(len, csv.open_csv(sys.argv[1])))",
    "parquet": "import sys, pyarrow.parquet as pq; sum(map(len, pq.ParquetFile(sys.argv[1]).iter_batches()))",
}


def measure(*arguments: str) -> tuple[float, float]:
    """A Python process's seconds and peak memory in MB."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], cwd=Path(__file__).parents[1], stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"this failed: python {' '.join(arguments)}")
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def main() -> None:
    fair_environment()
    # An installed package has its bytecode. Without it, compiling the imports would be timed as well.
    bytecode = tempfile.TemporaryDirectory()
    os.environ["PYTHONPYCACHEPREFIX"] = bytecode.name
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    print_header("file", "bare Arrow", "its reader alone", "cmf-core fit", "ratio", f"within {TARGET}x", "peak memory")
    for ending in wanted(list(BARE_ARROW)):
        with tempfile.TemporaryDirectory() as folder:
            events, model = f"{folder}/events.{ending}", f"{folder}/model.cmf"
            measure("-c", WRITE, events)
            contestants = [
                ("-c", BARE_ARROW[ending], events),
                ("-c", OWN_READER, events),
                ("-m", "cmf_core", "fit", events, "--model", "cmf", "-o", model),
            ]
            rounds = [[measure(*contestant) for contestant in contestants] for _ in range(REPEATS)]
            (bare, _), (reader, _), (fit, memory) = map(min, zip(*rounds, strict=True))
            times = map(show_time, (bare, reader, fit))
            title = f"{ending}, {os.path.getsize(events) / 1e6:.0f} MB"
            print_row(title, *times, f"{fit / reader:.2f}", verdict(fit <= TARGET * reader), f"{memory:.0f} MB")
    bytecode.cleanup()


if __name__ == "__main__":
    main()
