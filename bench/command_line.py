"""`cmf-core fit --model cmf` on 10M rows of strings, beside the time of reading them alone.

    python bench/command_line.py [csv] [parquet] [jsonl] [xlsx] [xls] [ods]

Every contestant is a process of its own, timed from its start to its end. For JSON Lines and workbooks, a second table
gives the rows that are read in a second, imports aside.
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
SMALLER = {"jsonl": 1_000_000, "xlsx": 200_000, "xls": 65_000, "ods": 100_000}
WRITE_SMALLER = """
import sys, numpy as np, pandas as pd, xlwt
path, n, rng = sys.argv[1], int(sys.argv[2]), np.random.default_rng(0)
frame = pd.DataFrame({name: [f"{name}{i}" for i in rng.integers(30_000, size=n)] for name in ("user", "item")})
frame["rating"], frame["when"] = rng.integers(1, 11, n) / 2, pd.date_range("2024-01-01", periods=n, freq="97s")
if path.endswith("jsonl"):
    frame.to_json(path, orient="records", lines=True, date_format="iso")
elif path.endswith("xls"):
    book, styles = xlwt.Workbook(), [xlwt.easyxf()] * 3 + [xlwt.easyxf(num_format_str="yyyy-mm-dd hh:mm:ss")]
    sheet = book.add_sheet("log")
    for row, values in enumerate([frame.columns, *frame.values]):
        for column, value in enumerate(values):
            sheet.write(row, column, value, styles[column])
    book.save(path)
else:
    frame.to_excel(path, index=False)
"""
TIMED_READER = (
    OWN_READER.partition("assert")[0]
    + """
import time
start = time.perf_counter()
print(sum(map(len, read_batches(sys.argv[1:], ReadOptions()))) / (time.perf_counter() - start))
"""
)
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


def reading_rate(ending: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        measure("-c", WRITE_SMALLER, events := f"{folder}/events.{ending}", str(SMALLER[ending]))
        command = [sys.executable, "-c", TIMED_READER, events]
        return max(float(subprocess.check_output(command, cwd=Path(__file__).parents[1])) for _ in range(REPEATS))


def main() -> None:
    fair_environment()
    # An installed package has its bytecode. Without it, compiling the imports would be timed as well.
    bytecode = tempfile.TemporaryDirectory()
    os.environ["PYTHONPYCACHEPREFIX"] = bytecode.name
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    print_header("file", "bare Arrow", "its reader alone", "cmf-core fit", "ratio", f"within {TARGET}x", "peak memory")
    endings = wanted([*BARE_ARROW, *SMALLER])
    for ending in filter(BARE_ARROW.__contains__, endings):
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
    print_header("file", "rows", "rows a second")
    for ending in filter(SMALLER.__contains__, endings):
        print_row(ending, f"{SMALLER[ending]:,}", f"{reading_rate(ending):,.0f}")
    bytecode.cleanup()


if __name__ == "__main__":
    main()
