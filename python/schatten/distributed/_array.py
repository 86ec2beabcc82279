"""An array that is split along one mode, with one slab on each process."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, DTypeLike

from .._core import Communicator, set_distributed_array_factory
from .._validation.arrays import Array, as_float_array, as_real_array, broadcast_argument
from .._validation.scalars import validate_mode
from ._numpy_functions import NUMPY_FUNCTIONS
from ._process_group import Comm, ProcessGroup, get_process_group

type _Axes = int | Sequence[int] | None

_REDUCTIONS = (np.add, np.maximum, np.minimum, np.fmax, np.fmin, np.logical_and, np.logical_or)
_USAGE_HINT = (
    "use .local for the local slab, .gather() for the global array, "
    "or the functions of schatten.distributed"
)


class DistributedArray(NDArrayOperatorsMixin):
    """A dense tensor that is split along one mode over the processes of an MPI communicator.

    The global array is the concatenation of the local slabs along `axis`, in process order.
    Arithmetic and NumPy ufuncs run on the local slab, and broadcast other operands against the
    global shape. The constructor, indexing, `gather` and the reductions are collective, and the
    last three return the same NumPy result on every process.

    An instance refers to its communicator, so it cannot be pickled.

    Parameters
    ----------
    local : array-like
        Local slab, with at least 2 modes and no empty mode. Slabs may differ in length along
        `axis` only. float32 is kept, other real types are converted to float64, and masked entries
        become NaN.
    axis : int, default=0
        Mode along which the tensor is split.
    comm : mpi4py.MPI.Intracomm, optional
        Communicator. The default is ``MPI.COMM_WORLD``.

    Attributes
    ----------
    local : ndarray
        Slab of this process.
    shape : tuple of int
        Shape of the global array.
    axis : int
        Mode along which the tensor is split.
    """

    # The C++ core reads these four attributes, and calls `_from_slab`.
    local: Array
    shape: tuple[int, ...]
    axis: int
    _communicator: Communicator

    def __init__(self, local: ArrayLike, axis: int = 0, comm: Comm = None) -> None:
        group = get_process_group(comm)
        with group.propagate_errors():
            slab = as_float_array(as_real_array(local, "data"), "data")
            if slab.ndim < 2 or slab.size == 0:
                raise ValueError(
                    f"data has local shape {slab.shape}; "
                    "a slab must have at least 2 modes and no empty mode"
                )
            axis = validate_mode(axis, slab.ndim, "axis")
            group.check_equal_across_processes(axis, "axis")
            group.check_equal_across_processes(slab.dtype.name, "data.dtype")
            group.check_equal_across_processes(_replace_item(slab.shape, axis, ...), "data.shape")
            offsets = [0, *itertools.accumulate(group.allgather(slab.shape[axis]))]
        self._set_slab(slab, offsets[-1], axis, Communicator(group, group.rank, offsets))

    def _set_slab(
        self, local: Array, global_length: int, axis: int, communicator: Communicator
    ) -> None:
        self.local, self.axis, self._communicator = local, axis, communicator
        self.shape = _replace_item(local.shape, axis, global_length)

    @classmethod
    def _from_slab(
        cls, local: Array, global_length: int, axis: int, communicator: Communicator
    ) -> Self:
        """Wrap `local` without validation or communication."""
        array = cls.__new__(cls)
        array._set_slab(local, global_length, axis, communicator)
        return array

    def with_local(self, local: Array) -> Self:
        """Return an array with the same partition and another local slab.

        Parameters
        ----------
        local : ndarray
            New slab, with the same number of modes and the same length along `axis` as
            ``self.local``. Masked entries become NaN; any other array is used without a copy.

        Returns
        -------
        DistributedArray
            Array whose slab on this process is `local`.
        """
        if local.ndim != self.ndim or local.shape[self.axis] != self.local.shape[self.axis]:
            raise ValueError(
                f"local has shape {local.shape}; it must have {self.ndim} modes and length "
                f"{self.local.shape[self.axis]} along axis={self.axis}"
            )
        if np.ma.isMaskedArray(local):
            local = as_real_array(local, "local")
        return self._from_slab(local, self.shape[self.axis], self.axis, self._communicator)

    @property
    def held(self) -> slice:
        """Global indices along `axis` that the local slab covers."""
        return self._communicator.get_local_slice(self.shape[self.axis])

    @property
    def _group(self) -> ProcessGroup:
        return self._communicator.group

    @property
    def ndim(self) -> int:
        """Number of modes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """Number of entries in the global array."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """Size of the global array in bytes."""
        return self.size * self.local.itemsize

    def __getattr__(self, name: str) -> Any:
        if name in ("dtype", "itemsize", "flags", "strides"):
            return getattr(self.local, name)
        raise AttributeError(f"DistributedArray has no attribute {name!r}; {_USAGE_HINT}")

    def __repr__(self) -> str:
        return (
            f"<DistributedArray of shape {self.shape}, {self.dtype}; "
            f"local indices {self.held.start}:{self.held.stop} of axis {self.axis}>"
        )

    def __array__(self, *_: object, **__: object) -> Array:
        raise TypeError(f"no process stores all entries of a DistributedArray; {_USAGE_HINT}")

    # With Python's defaults, every instance would be true and would iterate over no items.
    __bool__ = __iter__ = __array__

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "cannot pickle a DistributedArray, because it refers to an MPI communicator; "
            "pickle .local or .gather(), or write it with schatten.distributed.save"
        )

    def gather(self) -> Array:
        """Return the global array on every process."""
        global_array = np.zeros(self.shape, self.dtype if self.dtype.kind == "f" else float)
        global_array[(*(slice(None),) * self.axis, self.held)] = self.local
        self._group.all_reduce(global_array.reshape(-1), "sum")
        return global_array.astype(self.dtype, copy=False)

    def __getitem__(self, index: tuple[ArrayLike, ...]) -> Any:
        """Return the entries at `index`, which has one integer or integer array for each mode."""
        columns = np.broadcast_arrays(*index) if isinstance(index, tuple) else []
        if len(columns) != self.ndim or any(column.dtype.kind not in "iu" for column in columns):
            raise IndexError(
                f"index must have an integer or an integer array for each of the {self.ndim} "
                "modes of a DistributedArray; to take a slice, index .local"
            )
        local_indices = np.arange(self.shape[self.axis])[columns[self.axis]] - self.held.start
        local_mask = (local_indices >= 0) & (local_indices < self.local.shape[self.axis])
        local_columns = _replace_item(columns, self.axis, local_indices)
        values = np.zeros(local_mask.shape)
        values[local_mask] = self.local[tuple(column[local_mask] for column in local_columns)]
        self._group.all_reduce(values.reshape(-1), "sum")
        return values.astype(self.dtype)[()]

    def copy(self) -> Self:
        """Return an array with the same partition and a copy of the local slab."""
        return self.astype(self.dtype)

    __copy__ = copy  # the default goes through `__reduce__`

    def astype(self, dtype: DTypeLike, copy: bool = True) -> Self:
        """Return the array converted to `dtype`, as `numpy.ndarray.astype` does."""
        return self.with_local(self.local.astype(dtype, copy=copy))

    def transpose(self, axes: Iterable[int]) -> Self:
        """Return a view with the modes in the order `axes`. No entry changes process."""
        order = [int(mode) for mode in axes]
        new_axis = order.index(self.axis)
        return self._from_slab(
            self.local.transpose(order), self.shape[self.axis], new_axis, self._communicator
        )

    def sum(self, axis: _Axes = None, dtype: DTypeLike | None = None, **options: Any) -> Any:
        """Return the sum of the global array over `axis`. `options` may hold ``keepdims``."""
        return self._reduce(np.add, axis, dtype, **options)

    def mean(self, axis: _Axes = None, dtype: DTypeLike | None = None, **options: Any) -> Any:
        """Return the mean of the global array over `axis`."""
        total = self.sum(axis, dtype, **options)
        return total / (self.size // total.size)

    def std(self, axis: _Axes = None, dtype: DTypeLike | None = None, **options: Any) -> Any:
        """Return the population standard deviation of the global array over `axis`."""
        mean = self.mean(axis, dtype, keepdims=True).astype(np.result_type(self.dtype, 1.0))
        return np.sqrt(np.square(self - mean).mean(axis, dtype, **options))

    def max(self, axis: _Axes = None, **options: Any) -> Any:
        """Return the maximum of the global array over `axis`."""
        return self._reduce(np.maximum, axis, **options)

    def min(self, axis: _Axes = None, **options: Any) -> Any:
        """Return the minimum of the global array over `axis`."""
        return self._reduce(np.minimum, axis, **options)

    def any(self, axis: _Axes = None, **options: Any) -> Any:
        """Return whether any entry of the global array along `axis` is nonzero."""
        return self._reduce(np.logical_or, axis, **options)

    def all(self, axis: _Axes = None, **options: Any) -> Any:
        """Return whether all entries of the global array along `axis` are nonzero."""
        return self._reduce(np.logical_and, axis, **options)

    def _reduce(
        self, ufunc: np.ufunc, axis: _Axes = 0, dtype: Any = None, keepdims: bool = False
    ) -> Any:
        """Reduce each nonempty slab, then reduce the concatenation of the partial results."""
        axes = tuple(np.arange(self.ndim)[slice(None) if axis is None else np.ravel(axis)].tolist())
        partial = ufunc.reduce(self.local, axes, dtype, keepdims=True) if self.local.size else None
        partials = [item for item in self._group.allgather(partial) if item is not None]
        return ufunc.reduce(np.concatenate(partials, self.axis), axes, keepdims=keepdims)

    def _check_same_partition(self, other: DistributedArray) -> None:
        if (other.axis, other.held) != (self.axis, self.held):
            raise ValueError(f"{other} must have the same partition as {self}")

    def _get_local_operand(self, operand: Any) -> Any:
        """Broadcast `operand` against the global shape and return the part for the local slab."""
        if isinstance(operand, DistributedArray):
            self._check_same_partition(operand)
            return operand.local
        if np.ma.isMaskedArray(operand):
            operand = as_real_array(operand, "operand")
        axis = self.axis - self.ndim + np.ndim(operand)
        if axis < 0 or np.shape(operand)[axis] == 1:
            return operand
        shape = _replace_item(np.shape(operand), axis, self.shape[self.axis])
        global_operand = broadcast_argument(np.asarray(operand), shape, "operand")
        return global_operand[(slice(None),) * axis + (self.held,)]

    def _apply_locally(self, function: Callable[..., Array], *args: Any, **kwargs: Any) -> Self:
        """Apply the elementwise `function` to the local part of each argument."""
        kwargs = {name: self._get_local_operand(value) for name, value in kwargs.items()}
        return self.with_local(function(*map(self._get_local_operand, args), **kwargs))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if method == "reduce" and ufunc in _REDUCTIONS:
            return self._reduce(ufunc, **kwargs)
        if method != "__call__" or ufunc.signature or ufunc.nout > 1:
            return NotImplemented
        if "out" in kwargs:
            (kwargs["out"],) = kwargs["out"]
            if not isinstance(kwargs["out"], DistributedArray):
                return NotImplemented
        return self._apply_locally(ufunc, *args, **kwargs)

    def __array_function__(
        self, function: Callable[..., Any], _: object, args: tuple[Any, ...], kwargs: Any
    ) -> Any:
        if function not in NUMPY_FUNCTIONS:
            raise TypeError(
                f"numpy.{function.__name__} does not support a DistributedArray; {_USAGE_HINT}"
            )
        return NUMPY_FUNCTIONS[function](self, *args, **kwargs)


set_distributed_array_factory(DistributedArray._from_slab)


def _replace_item(items: Sequence[Any], index: int, item: Any) -> tuple[Any, ...]:
    return (*items[:index], item, *items[index + 1 :])
