"""`cmf-core similar`: a list of near items for each item."""

import argparse

import pyarrow as pa

from cmf_core.cli.asking import items_table
from cmf_core.cli.results import write_lists
from cmf_core.cli.saved import SavedModel
from cmf_core.files.rows import Rows


def run(arguments: argparse.Namespace) -> None:
    saved = SavedModel.to_answer(arguments)
    mode = str(saved.model.mode_)

    def lists_for(rows: Rows) -> pa.Table:
        return saved.model.similar(items_table(saved, rows, mode, "similar"), arguments.k)

    write_lists(saved, arguments, "listing", mode, lists_for, asked_as="similar_to")
