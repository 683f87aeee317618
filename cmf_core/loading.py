"""Opening a saved model of any kind."""

import os
from typing import Any

import cmf_core
from cmf_core.base.files import ModelFileError, read_document

_MODELS = ("CMF", "CMFClassifier", "CMFRegressor", "CMFRanker")


def load(path: str | os.PathLike[str]) -> Any:
    """The model that `save` wrote. No code in the file is run. A damaged or foreign file raises ModelFileError."""
    with open(path, "rb") as file:
        try:
            document = read_document(file)
            if document["model"] not in _MODELS:
                raise ModelFileError(f"it holds a {document['model']!r}, which this cmf-core lacks; upgrade it")
            return getattr(cmf_core, document["model"])._from_document(document)
        except ModelFileError as error:
            raise ModelFileError(f"cannot load {os.fspath(path)}: {error}") from None
        except MemoryError:
            raise
        except Exception as error:
            # Each reader underneath has errors of its own for bad bytes, and all mean the same here.
            cause = f"{type(error).__name__}: {error}"
            raise ModelFileError(f"cannot load {os.fspath(path)}: it is damaged or not a model ({cause})") from error
