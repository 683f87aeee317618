"""What is wrong with a file, or doubtful in it."""

import warnings


class FileError(ValueError):
    """A file is malformed or ambiguous."""


class FileWarning(UserWarning):
    """A file is read in a way that its user may not expect."""


def warn(message: str) -> None:
    warnings.warn(message, FileWarning, stacklevel=2)
