"""Collective operations on an MPI communicator, and error propagation between its processes.

Every collective operation starts with a status all-reduce, in which each process sends the code of
the operation that it is about to run. A process that has raised an exception sends a failure flag
instead. Therefore no process blocks in an operation that another process never enters.
"""

import contextlib
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from .._core import ExchangeBuffer
from .._runtime.optional_imports import require_extra
from .._validation.arrays import Array

with require_extra("mpi"):
    from mpi4py import MPI, run

type Comm = MPI.Intracomm | None

# Entries in one Allreduce call. MPI versions before 4 have 32-bit counts.
_MAX_REDUCE_COUNT = 2**27
_OPERATIONS = ("finish", "allgather", "exchange", "sum", "max")
# Other processes raise these types unchanged, and RuntimeError for every other type.
_PROPAGATED_TYPES = (KeyboardInterrupt, MemoryError, ImportError, OSError, TypeError, ValueError)


class Traffic(NamedTuple):
    """Tensor and matrix data that one process has passed to collective operations.

    Attributes
    ----------
    reduced : int
        Bytes passed to all-reduce operations (sums and maxima).
    traded : int
        Bytes sent to other processes in all-to-all exchanges.
    calls : int
        Number of all-reduce operations and all-to-all exchanges.
    """

    reduced: int = 0
    traded: int = 0
    calls: int = 0


class ProcessGroup:
    """Wraps a communicator. The C++ core calls `all_reduce` and `exchange_all_to_all`."""

    def __init__(self, comm: MPI.Intracomm) -> None:
        self._comm, self.rank, self.size = comm, comm.rank, comm.size
        self.traffic = Traffic()
        self._is_propagating = self._in_collective = self._is_interrupted = False
        self._error: BaseException | None = None

    def all_reduce(self, values: Array, operation: Literal["sum", "max"]) -> None:
        """All-reduce the contiguous vector `values` in place."""
        with self._enter_collective(operation, values.nbytes):
            for start in range(0, len(values), _MAX_REDUCE_COUNT):
                chunk = values[start : start + _MAX_REDUCE_COUNT]
                self._comm.Allreduce(
                    MPI.IN_PLACE, chunk, MPI.SUM if operation == "sum" else MPI.MAX
                )
        self._record_traffic(reduced_bytes=values.nbytes)

    def exchange_all_to_all(self, send: ExchangeBuffer, receive: ExchangeBuffer) -> None:
        """Run an all-to-all exchange with one count and one offset for each process."""
        with self._enter_collective("exchange"):
            self._comm.Alltoallv(
                (send.values, (send.counts, send.offsets)),
                (receive.values, (receive.counts, receive.offsets)),
            )
        self._record_traffic(exchanged_bytes=sum(send.counts) * send.values.itemsize)

    def allgather[Value](self, value: Value) -> list[Value]:
        """Return the `value` of every process, in process order. It must be small and picklable."""
        with self._enter_collective("allgather"):
            return self._comm.allgather(value)

    def synchronize(self) -> None:
        """Block until all processes arrive; raise if one of them has raised an exception."""
        self.allgather(None)

    def check_equal_across_processes(self, value: object, name: str) -> None:
        """Raise ValueError, citing `name`, unless `value` is equal on all processes."""
        first, *others = self.allgather(value)
        for process, other in enumerate(others, 1):
            if other != first:
                raise ValueError(
                    f"{name} is {first} on process 0 and {other} on process {process}; "
                    "it must be equal on all processes"
                )

    @contextlib.contextmanager
    def propagate_errors(self) -> Iterator[None]:
        """Raise on all processes if the block raises on any of them. Blocks may be nested."""
        if self._is_propagating:
            yield
            return
        self._is_propagating, self._error = True, None
        try:
            with self._defer_interrupts():
                try:
                    yield
                    with self._enter_collective("finish"):
                        pass
                except BaseException as error:
                    if self._error is None:
                        self._in_collective = True
                        self._synchronize_status(-1, has_failed=True)
                        self._exchange_errors(error)
                    raise
        finally:
            self._is_propagating = self._in_collective = self._is_interrupted = False

    def _record_traffic(self, reduced_bytes: int = 0, exchanged_bytes: int = 0) -> None:
        self.traffic = Traffic(
            self.traffic.reduced + reduced_bytes,
            self.traffic.traded + exchanged_bytes,
            self.traffic.calls + 1,
        )

    @contextlib.contextmanager
    def _enter_collective(self, operation: str, byte_count: int = 0) -> Iterator[None]:
        """Run the block only if all processes request the same `operation` and `byte_count`."""
        if self._is_propagating and self._error is not None:
            raise self._error
        self._in_collective = True
        try:
            operation_code = len(_OPERATIONS) * byte_count + _OPERATIONS.index(operation)
            has_failed, codes_match = self._synchronize_status(operation_code)
            if has_failed:
                raise self._exchange_errors(None)
            if not codes_match:
                self._error = RuntimeError(
                    "mismatched collective operations: all processes must make the same calls "
                    "in the same order"
                )
                raise self._error
            yield
        finally:
            self._in_collective = False
        if self._is_interrupted and operation != "finish":
            raise KeyboardInterrupt

    def _synchronize_status(
        self, operation_code: int, has_failed: bool = False
    ) -> tuple[bool, bool]:
        """Return whether any process has failed, and whether all have this `operation_code`."""
        status = np.array([has_failed, operation_code, -operation_code], np.int64)
        self._comm.Allreduce(MPI.IN_PLACE, status, MPI.MAX)
        return bool(status[0]), bool(status[1] == -status[2])

    def _exchange_errors(self, local_error: BaseException | None) -> BaseException:
        """Return `local_error`, or if it is None a copy of the first failed process's error."""
        local_report = None if local_error is None else _serialize_error(local_error)
        reports = self._comm.allgather(local_report)
        process, (error_type, message) = next(item for item in enumerate(reports) if item[1])
        remote_error = error_type(f"on process {process}: {message}")
        self._error = error = remote_error if local_error is None else local_error
        return error

    @contextlib.contextmanager
    def _defer_interrupts(self) -> Iterator[None]:
        """Delay KeyboardInterrupt until the current collective operation has finished.

        An interrupt between the status all-reduce and its operation would deadlock the other
        processes.
        """
        is_main_thread = threading.current_thread() is threading.main_thread()
        if not is_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield
            return

        def handle_interrupt(*_: object) -> None:
            self._is_interrupted = True
            if not self._in_collective:
                raise KeyboardInterrupt

        signal.signal(signal.SIGINT, handle_interrupt)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)


def _serialize_error(error: BaseException) -> tuple[type[BaseException], str]:
    """Return a built-in type and a message, because `error` itself may not be picklable."""
    for error_type in _PROPAGATED_TYPES:
        if isinstance(error, error_type):
            return error_type, str(error)
    return RuntimeError, f"{type(error).__name__}: {error}"


_GROUP_ATTRIBUTE_KEY = MPI.Comm.Create_keyval()


def get_process_group(comm: Comm) -> ProcessGroup:
    """Return the group that is cached on `comm`. None selects ``MPI.COMM_WORLD``."""
    comm = MPI.COMM_WORLD if comm is None else comm
    if not isinstance(comm, MPI.Intracomm):
        raise TypeError(f"comm={comm!r}: it must be an mpi4py intracommunicator or None")
    if (group := comm.Get_attr(_GROUP_ATTRIBUTE_KEY)) is None:
        comm.Set_attr(_GROUP_ATTRIBUTE_KEY, group := ProcessGroup(comm))
    assert isinstance(group, ProcessGroup)
    return group


def traffic(comm: Comm = None) -> Traffic:
    """Return the communication totals of this process since the program started.

    This function is not collective.

    Parameters
    ----------
    comm : mpi4py.MPI.Intracomm, optional
        Communicator whose operations are counted. The default is ``MPI.COMM_WORLD``.

    Returns
    -------
    Traffic
        Byte and call counts.
    """
    return get_process_group(comm).traffic


def _make_aborting_excepthook(previous_hook: Callable[..., Any]) -> Callable[..., None]:
    """Return a hook that calls `previous_hook` and makes the process call MPI_Abort at exit.

    Without it, a process with an uncaught exception in user code blocks in MPI_Finalize while the
    other processes block in the next collective operation.
    """

    def handle_exception(
        error_type: type[BaseException], error: BaseException, traceback: object
    ) -> None:
        previous_hook(error_type, error, traceback)
        run.set_abort_status(error)

    return handle_exception


if MPI.Is_initialized() and MPI.COMM_WORLD.size > 1:
    sys.excepthook = _make_aborting_excepthook(sys.excepthook)
