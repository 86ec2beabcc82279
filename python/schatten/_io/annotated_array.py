"""NumPy arrays that carry the metadata of their file, and the index tracking that keeps it valid.

Images and HDF5 data sets load as NumPy arrays, because a DataArray has different rules for
indexing and no `reshape`. Their metadata are stored in a DataArray without values.
"""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from .._runtime.optional_imports import is_instance
from .._validation.arrays import Array

if TYPE_CHECKING:
    from xarray import DataArray


class AnnotatedArray(np.ndarray[Any, np.dtype[Any]]):
    """An array whose `metadata` follow it through copies, elementwise operations and slicing.

    After an operation that rearranges the axes or selects by an array, such as a transposition, a
    reshape or a boolean mask, `metadata` is None because they would not describe the result.
    """

    def __array_finalize__(self, parent: Any) -> None:
        metadata = parent.metadata if isinstance(parent, AnnotatedArray) else None
        is_view = metadata is not None and self.base is not None
        self._metadata, self._strides = metadata, parent.strides if is_view else self.strides

    @property
    def metadata(self) -> DataArray | None:
        """The dims, coordinates, attributes and encoding. Its values are a broadcast zero."""
        # NumPy permutes the strides of a transposed view only after `__array_finalize__`.
        if self._metadata is None or self.strides != self._strides:
            return None
        return self._metadata if self.shape == self._metadata.shape else None

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        if return_scalar:
            return array[()]
        if isinstance(array, AnnotatedArray):  # the `out` argument of the operation
            return array
        is_elementwise = context is not None and context[0].signature is None
        if is_elementwise and array.shape == self.shape and self.metadata is not None:
            return _attach_metadata(array, self.metadata)
        return array

    def __getitem__(self, index: Any) -> Any:
        values = np.asarray(self)[index]
        if self.metadata is None or np.ndim(values) < 2:
            return values
        items = index if isinstance(index, tuple) else (index,)
        is_basic = all(
            item is ... or (isinstance(item, slice | int | np.integer) and type(item) is not bool)
            for item in items
        )
        return _attach_metadata(values, self.metadata[index]) if is_basic else values

    def take(self, *args: Any, **kwargs: Any) -> Any:
        return np.asarray(self).take(*args, **kwargs)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        if self.metadata is None:
            return np.asarray, (np.asarray(self),)
        return annotate_array, (self.metadata.copy(deep=False, data=np.asarray(self)),)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def _attach_metadata(values: Array, metadata: DataArray) -> AnnotatedArray:
    array = values.view(AnnotatedArray)
    array._metadata, array._strides = metadata, array.strides
    return array


def annotate_array(labelled: DataArray) -> AnnotatedArray:
    """Return the values of `labelled` as an array that carries everything else as metadata."""
    zeros = np.broadcast_to(np.uint8(0), labelled.shape)
    return _attach_metadata(labelled.values, labelled.copy(deep=False, data=zeros))


def get_metadata(value: Any) -> DataArray | None:
    """Return a DataArray with the dims, coordinates and attributes of `value`, if it has any."""
    if isinstance(value, AnnotatedArray):
        return value.metadata
    return value if is_instance(value, "xarray", "DataArray") else None


def copy_metadata(values: Array, template: Any) -> Any:
    """Return `values` with the metadata and the container type of `template`."""
    metadata = get_metadata(template)
    if metadata is None:
        return values
    if values.shape != metadata.shape:
        raise ValueError(f"like has shape {metadata.shape}; the tensor has shape {values.shape}")
    if isinstance(template, AnnotatedArray):
        return _attach_metadata(values, metadata)
    return metadata.copy(deep=False, data=values)


def get_index_name(dim: Hashable) -> str:
    """Return the name of the coordinate that holds the indices in the file along `dim`."""
    return f"{dim}_index"


def create_index_coords(sizes: Iterable[tuple[str, int]]) -> dict[str, tuple[str, Array]]:
    """Return coordinates from which a writer can tell how each (dim, length) was sliced.

    They are not dimension coordinates, so xarray does not align arithmetic on them.
    """
    return {get_index_name(dim): (dim, np.arange(length)) for dim, length in sizes}


def find_slice(labelled: DataArray, dim: str) -> tuple[int, int] | None:
    """Return the (start, step) of `labelled` in the file along `dim`, or None if it is unknown.

    Raises ValueError if the indices are not evenly spaced.
    """
    if get_index_name(dim) not in labelled.coords:
        return None
    indices = np.ravel(labelled.coords[get_index_name(dim)])
    steps = np.unique(np.diff(indices))
    if len(steps) > 1 or 0 in steps:
        raise ValueError(
            f"the indices along {dim!r} are not evenly spaced, so no affine transform describes "
            "them; select with a slice, or save np.asarray(tensor) without the geometry"
        )
    return int(indices[0]), int(steps[0]) if len(steps) else 1
