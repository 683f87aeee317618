"""Write a small model of each kind in the current format, and its scores: PYTHONPATH=tests python tests/stored/make.py

Run it once for a new format version. A released version's folder is never written again.
"""

import json
from pathlib import Path

from models import LATER, MAKERS, scores_of

from cmf_core.storage.archive import VERSION

if __name__ == "__main__":
    folder = Path(__file__).parent / f"format-{VERSION}"
    folder.mkdir()
    stored = {"events": LATER[:20].to_dict("list")}
    for kind, make in MAKERS.items():
        model = make()
        model.save(folder / f"{kind}.cmf")
        stored[kind] = scores_of(model, stored["events"]).tolist()
    (folder / "scores.json").write_text(json.dumps(stored) + "\n")
