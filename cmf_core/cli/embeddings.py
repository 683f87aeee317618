"""`cmf-core embeddings`: a vector for each item or user."""

import argparse

import pyarrow as pa

from cmf_core.cli.messages import UsageError
from cmf_core.cli.options import check_output
from cmf_core.cli.saved import load_for
from cmf_core.files.names import respell
from cmf_core.files.writing import write_tables
from cmf_core.tables.arrays import to_arrow
from cmf_core.tables.columns import as_arrow
from cmf_core.tables.table import list_names


def run(arguments: argparse.Namespace) -> None:
    check_output(arguments.output, [arguments.model])
    ranker = load_for(arguments).set_params(n_threads=arguments.threads)
    columns = {str(name): name for name in (ranker.mode_, ranker.user_) if name is not None}
    given = arguments.column or str(ranker.mode_)
    (name,) = [given] if given in columns else respell([given], columns)
    if name not in columns:
        raise UsageError(f"--column must be one of {list_names(list(columns))}, not {given!r}")
    labels, vectors = ranker.embeddings(columns[name])
    lists = pa.FixedSizeListArray.from_arrays(to_arrow(vectors.ravel()), vectors.shape[1])
    write_tables([pa.table([as_arrow(labels), lists], [name, "embedding"])], arguments.output, arguments.raw)
