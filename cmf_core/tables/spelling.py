"""Labels that a file spells in another way than the model: 7.0 for 7 where a column had a gap, or True for true."""

from collections.abc import Callable

import numpy as np
import pyarrow.compute as pc

from cmf_core.arrays.types import Array, ArrowArray
from cmf_core.tables.arrays import to_arrow
from cmf_core.tables.cells import Cells, merge_cells

_RESPELLINGS = (
    (r"^(-?\d+)(?:(\.\d*[1-9])|\.)0*$", r"\1\2"),
    (r"^(-?\d+)$", r"\1.0"),
    *((f"^(?i:{word})$", word) for word in ("true", "false", "True", "False", "TRUE", "FALSE")),
)


def respelled(cells: Cells, find: Callable[[ArrowArray], Array], may_change: Array | bool = True) -> Cells:
    """With each label that `find` does not know in a spelling that it does, if there is one."""
    texts = cells.texts
    unknown = (find(texts) < 0) & may_change
    for pattern, replacement in _RESPELLINGS:
        if not unknown.any():
            break
        others = pc.replace_substring_regex(texts.filter(to_arrow(unknown)), pattern, replacement)
        if (known := find(others) >= 0).any():
            mended = np.zeros(len(texts), bool)
            mended[np.flatnonzero(unknown)[known]] = True
            texts, unknown = (
                pc.replace_with_mask(texts, to_arrow(mended), others.filter(to_arrow(known))),
                unknown & ~mended,
            )
    if texts is cells.texts:
        return cells
    return merge_cells([(cells.codes, texts)], cells.kind) if cells.members is None else cells._replace(texts=texts)
