"""Noticing columns that Dask has turned into text, as by default it does to any column of Python objects."""

import dask

from cmf_core.dask.tasks import Partition
from cmf_core.tables.encoder import Encoder
from cmf_core.tables.numbering import is_text
from cmf_core.tables.patterns import SAMPLED_CELLS, matches
from cmf_core.tables.table import as_table
from cmf_core.tables.text import parse_kind

# How Python prints booleans, floats, and lists, tuples, sets and arrays of labels.
_CONTAINER = r"(?:frozen)?set\(.*\)|[\[({](?:(?:['\"\d-]|np\.|None|True|False).*)?[\])}]"
_PRINTED = rf"(?s)True|False|-?\d+\.\d+(?:e-?\d+)?|{_CONTAINER}"


def converts_objects() -> bool:
    return dask.config.get("dataframe.convert-string", None) is not False


def check_unconverted(events: Partition, encoder: Encoder | None = None) -> None:
    """Refuse text that is nothing but printed values, unless the model has such text among its own labels."""
    table = as_table(events)
    for name in table.names:
        column = table.sourced(name)
        if not is_text(column.kind) or (encoder is not None and encoder.roles.get(name) != "label"):
            continue
        sample = column.sample(SAMPLED_CELLS)
        if not len(sample) or not matches(sample, _PRINTED).all():
            continue
        if encoder is not None:
            vocabulary = encoder.vocabularies[encoder.position(name, "frame")]
            if name in encoder.separators or (vocabulary.find(sample) >= 0).all():
                continue
            if is_text(parse_kind(vocabulary.kind)) and not vocabulary.had_lists:
                continue
        raise column.error(
            None,
            f"holds the text {sample[0].as_py()!r:.60}, which Dask may have made of Python objects; call "
            "dask.config.set({'dataframe.convert-string': False}) before making the frame",
        )
