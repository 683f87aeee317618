"""RecTools' SASRec on Amazon Beauty, at multiples of CMFRanker's time: python bench/sasrec.py SECONDS

It needs an environment of its own: Python 3.11 to 3.13, `rectools[torch]` and pyarrow. SECONDS is the ranker's time to
fit and list, from `bench/ranker.py speed`. SASRec gets that for training alone, and ends the step that uses it up.
"""

import logging
import sys
import time
import warnings

import pandas as pd
import ranking_tasks as tasks
from pytorch_lightning import Trainer, seed_everything
from rectools.dataset import Dataset
from rectools.models import SASRecModel

# Its defaults are sized for a GPU, so a far smaller network is tried too.
SETTINGS = {
    "defaults": {},
    "small": {"n_factors": 64, "n_heads": 2, "session_max_len": 20, "lr": 3e-3, "dropout_rate": 0.4},
}


def as_dataset(events):
    times = pd.to_datetime(events["position"], unit="D")
    return Dataset.construct(
        pd.DataFrame({"user_id": events["user"], "item_id": events["item"], "weight": 1, "datetime": times})
    )


def run(split, seconds, settings):
    def trainer(**_):
        quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
        return Trainer(max_time={"seconds": seconds}, max_epochs=-1, accelerator="cpu", **quiet)

    seed_everything(0, verbose=False)
    started = time.perf_counter()
    model = SASRecModel(get_trainer_func=trainer, **settings).fit(as_dataset(split.train))
    known = as_dataset(pd.concat([split.train, split.history], ignore_index=True))
    lists = model.recommend(split.users, known, 10, filter_viewed=True, on_unsupported_targets="ignore")
    spent = time.perf_counter() - started
    found = tasks.by_list(split, lists.rename(columns={"user_id": "user", "item_id": "item"}))
    return f"{found['ndcg'].mean():.4f} in {spent:.0f} s"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    (beauty,) = tasks.TASKS["beauty"]()
    print("| nDCG@10, and the whole time | 1x | 10x | 100x |\n| --- | --- | --- | --- |")
    for name, own in SETTINGS.items():
        cells = [run(beauty, times * float(sys.argv[1]), own) for times in (1, 10, 100)]
        print("|", " | ".join([name, *cells]), "|", flush=True)
