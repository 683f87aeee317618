"""A fitted model on its way to the workers."""

import copy
import pickle
import threading
from typing import Any

from cmf_core.dask.conversion import check_unconverted
from cmf_core.dask.tasks import Partition, freeze, task_threads
from cmf_core.models.base import Model, state_of
from cmf_core.tables.encoder import Encoder


class _QuietEncoder(Encoder):
    """That a partition has no known label says nothing about the frame."""

    def warn_unmatched(self, message: str) -> None:
        pass


class ModelSnapshot:
    """A snapshot, so later updates do not change a lazy result. All of a worker's tasks share one opened copy."""

    def __init__(self, frozen: bytes, n_tasks: int) -> None:
        self._frozen, self._n_tasks = frozen, n_tasks
        self._model: Any = None
        self._lock = threading.Lock()

    @classmethod
    def of(cls, model: Model[Any], n_tasks: int) -> ModelSnapshot:
        return cls(freeze(model), n_tasks)

    def __reduce__(self) -> tuple[Any, ...]:
        return ModelSnapshot, (self._frozen, self._n_tasks)

    def open(self, events: Partition) -> Any:
        """The model, to answer these events."""
        with self._lock:
            if self._model is None:
                self._model = pickle.loads(self._frozen)
                # Warning filters are process-wide, so tasks on threads cannot use them.
                state_of(self._model).encoder.__class__ = _QuietEncoder
        check_unconverted(events, state_of(self._model).encoder)
        model = copy.copy(self._model)
        model.n_threads, model.progress = task_threads(model.n_threads, self._n_tasks), False
        return model
