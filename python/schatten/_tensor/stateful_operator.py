"""The base class of the callable objects that keep a native solver between calls."""

import abc
import threading
from typing import Any


class StatefulOperator[Solver](abc.ABC):
    """An operator that owns a warm-started solver, and a lock that serialises access to it.

    Neither can be pickled. Pickling and copying therefore transfer every other attribute, and give
    the copy a new solver that has no warm start.
    """

    def __init__(self) -> None:
        self._solver = self._create_solver()
        self._lock = threading.Lock()

    @abc.abstractmethod
    def _create_solver(self) -> Solver:
        """Create a solver from the attributes of this operator."""

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("_solver", "_lock")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        StatefulOperator.__init__(self)
