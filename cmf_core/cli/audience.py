"""`cmf-core audience`: a list of users for each item."""

import argparse

import pyarrow as pa

from cmf_core.cli.asking import items_table
from cmf_core.cli.results import write_lists
from cmf_core.cli.saved import SavedModel
from cmf_core.files.rows import Rows


def run(arguments: argparse.Namespace) -> None:
    saved = SavedModel.to_answer(arguments)
    ranker = saved.model

    def lists_for(rows: Rows) -> pa.Table:
        return ranker.audience(items_table(saved, rows, str(ranker.mode_), "audience"), arguments.k)

    write_lists(saved, arguments, "listing", str(ranker.user_), lists_for)
