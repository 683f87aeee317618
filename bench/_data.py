"""Where the real data sets are. docs/data.md says how to get each one."""

import os
import sys
from pathlib import Path

ROOT = Path(os.environ.get("CMF_CORE_DATA", Path(__file__).resolve().parents[1] / "data"))


def data_file(name: str) -> Path:
    if not (path := ROOT / name).exists():
        sys.exit(f"{path} is missing; see docs/data.md, and set CMF_CORE_DATA to the folder of data sets")
    return path
