"""All that a model has learned."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from cmf_core.arrays.types import Document
from cmf_core.tables.encoder import Encoder


class Fitted(ABC):
    """`fit` builds a new one, so a failed fit leaves the model as it was."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder, self.n_events = encoder, 0
        self.lock = threading.RLock()  # held by an update

    @abstractmethod
    def to_document(self) -> Document: ...

    @classmethod
    @abstractmethod
    def from_document(cls, document: Document) -> Self: ...

    @contextmanager
    def noting_interrupts(self) -> Iterator[None]:
        """Tell how much of a batch was taken in before Ctrl-C."""
        before = self.n_events
        try:
            yield
        except KeyboardInterrupt as interrupt:
            interrupt.add_note(
                f"partial_fit took in the first {self.n_events - before} events (not counting any of weight zero); "
                f"the model holds {self.n_events}"
            )
            raise

    def __reduce__(self) -> tuple[Any, ...]:
        with self.lock:
            return type(self).from_document, (self.to_document(),)
