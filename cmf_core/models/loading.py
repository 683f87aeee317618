"""Opening a saved model of any kind."""

import os
import pkgutil
from typing import Any

from cmf_core.arrays.types import Document
from cmf_core.storage.archive import ModelFileError, read_document
from cmf_core.storage.migrations import command_notes

_KINDS = "CMF", "CMFClassifier", "CMFRegressor", "CMFRanker"


def _pass_on_separators(document: Document) -> None:
    """A column that `cmf-core fit --multi` split is split in Python too."""
    encoder, marks = document["fitted"]["encoder"], command_notes(document["metadata"]).get("multi", {})
    listed = [mode["column"] for mode in encoder["modes"] if mode["labels"]["had_lists"]]
    encoder["separators"] = encoder["separators"] | {name: marks[name] for name in listed if name in marks}
    for side in "items", "users":
        for attribute in document["fitted"].get(side, {}).get("attributes", {}).values():
            attribute["separator"] = attribute["separator"] or marks.get(attribute["mode"]["column"])


def load(path: str | os.PathLike[str]) -> Any:
    """Open a model that `save` wrote, in this release or an earlier one. No code in the file is run.

    Parameters
    ----------
    path : str or path
        The model file.

    Returns
    -------
    CMF, CMFClassifier, CMFRegressor or CMFRanker
        The fitted model.

    Raises
    ------
    ModelFileError
        If the file is damaged, foreign, or from a later release.

    Examples
    --------
    >>> import pathlib, tempfile, cmf_core
    >>> model = cmf_core.CMF().fit({"user": ["ann", "bob"], "item": ["tea", "jam"]})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(path := pathlib.Path(folder, "model.cmf"))
    ...     cmf_core.load(path).n_events_
    2
    """
    with open(path, "rb") as file:
        try:
            document = read_document(file)
            if document["model"] not in _KINDS:
                raise ModelFileError(f"it holds a {document['model']!r}, which this cmf-core lacks; upgrade it")
            _pass_on_separators(document)
            return pkgutil.resolve_name(f"cmf_core:{document['model']}")._from_document(document)
        except ModelFileError as error:
            raise ModelFileError(f"cannot load {os.fspath(path)}: {error}") from None
        except MemoryError:
            raise
        except Exception as error:
            # Each reader underneath has errors of its own for bad bytes, and all mean the same here.
            cause = f"{type(error).__name__}: {error}"
            raise ModelFileError(f"cannot load {os.fspath(path)}: it is damaged or not a model ({cause})") from error
