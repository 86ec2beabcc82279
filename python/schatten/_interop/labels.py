"""The dims, coordinates, attributes and name of a DataArray, without its values."""

import dataclasses
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._runtime.optional_imports import require_extra
from .._validation.arrays import Array
from .._validation.axis_labels import Axes, Axis
from .._validation.scalars import unwrap_scalar, validate_mode
from .table_columns import create_coordinate, get_labels

if TYPE_CHECKING:
    from pandas import Index
    from xarray import DataArray

COMPONENT_DIM = "component"  # The dim of the columns of a factor matrix.


@dataclasses.dataclass(frozen=True, eq=False)
class Labels:
    """The metadata of a DataArray. `coords` is an `xarray.Coordinates`."""

    dims: tuple[Hashable, ...]
    shape: tuple[int, ...]
    coords: Any
    attrs: dict[Hashable, Any]
    name: Hashable
    is_sparse: bool = False
    """Whether the labels are those of a SparseTensor."""

    @classmethod
    def from_indexes(cls, indexes: Mapping[Hashable, Index]) -> Labels:
        """Return the labels of a SparseTensor whose `labels` are `indexes`."""
        with require_extra("labels"):
            import xarray as xr

        coords = {dim: create_coordinate(dim, index) for dim, index in indexes.items()}
        shape = tuple(map(len, indexes.values()))
        return cls(tuple(indexes), shape, xr.Dataset(coords=coords).coords, {}, None, True)

    @classmethod
    def from_data_array(cls, array: DataArray) -> Labels:
        """Return the labels of `array`. They hold no reference to its values."""
        coords = array.coords.to_dataset().coords
        return cls(array.dims, array.shape, coords, dict(array.attrs), array.name)

    def get_axes(self) -> Axes:
        """Return the dim and the index of each mode."""
        indexes = self.coords.indexes
        return tuple(Axis(dim, indexes.get(dim), True) for dim in self.dims)

    def get_indexes(self) -> dict[Hashable, Index]:
        """Return the labels of each mode by dim. A dim without a coordinate has 0, 1, 2, ..."""
        import pandas as pd

        dataset = self.coords.to_dataset()
        return {
            dim: get_labels(dataset, dim) if dim in dataset.coords else pd.RangeIndex(n, name=dim)
            for dim, n in zip(self.dims, self.shape, strict=True)
        }

    def select_modes(self, modes: Sequence[int]) -> Labels:
        """Return the labels of a tensor that has only `modes`, in that order."""
        dims, shape = [self.dims[k] for k in modes], tuple(self.shape[k] for k in modes)
        coords = self._select_coords(dims)
        return dataclasses.replace(self, dims=tuple(dims), shape=shape, coords=coords)

    def get_mode(self, dim: object, name: str) -> int:
        """Return the number of the mode `dim`, a dim name or an integer, for parameter `name`."""
        dim = unwrap_scalar(dim, name)
        if not isinstance(dim, str):
            return validate_mode(dim, len(self.dims), name)
        if dim not in self.dims:
            raise ValueError(f"{name}={dim!r}: it must be one of the dims {self.dims}")
        return self.dims.index(dim)

    def get_positions(self, mode: int) -> Array:
        """Return the position of each slice of `mode`: its numeric coordinate, its time in seconds
        from the first slice, or otherwise its index."""
        dim = self.dims[mode]
        kind = self.coords[dim].dtype.kind if dim in self.coords else "O"
        if kind in "mM":
            times = self.coords.to_dataset().get_index(dim)
            return np.asarray((times - times[0]).total_seconds())
        return np.asarray(self.coords[dim] if kind in "iuf" else range(self.shape[mode]), float)

    def _select_coords(self, dims: list[Hashable]) -> Any:
        """Return the coordinates that depend only on `dims`."""
        others = [name for name, coord in self.coords.items() if not set(coord.dims) <= set(dims)]
        return self.coords.to_dataset().drop_vars(others).coords

    def label_tensor(self, values: Array, unlabelled_mode: int | None = None) -> DataArray:
        """Wrap `values` in a DataArray with these labels.

        A mode along which `values` only broadcasts is dropped. `unlabelled_mode` keeps its dim, but
        has no coordinates and may have any length, unless `values` lacks that mode.
        """
        import xarray as xr

        if unlabelled_mode is not None:
            others = [dim for dim in self.dims if dim != self.dims[unlabelled_mode]]
            result_dims = others if values.ndim == len(others) else self.dims
            return xr.DataArray(
                values, self._select_coords(others), result_dims, self.name, self.attrs
            )
        dropped = tuple(k for k, length in enumerate(self.shape) if values.shape[k] != length)
        dims = [dim for k, dim in enumerate(self.dims) if k not in dropped]
        coords = self._select_coords(dims)
        return xr.DataArray(values.squeeze(dropped), coords, dims, self.name, self.attrs)

    def label_factor(self, factor: Array, mode: int) -> DataArray:
        """Wrap the `factor` matrix of `mode` in a DataArray whose rows have that mode's labels."""
        import xarray as xr

        dim = self.dims[mode]
        column_dim = COMPONENT_DIM if dim != COMPONENT_DIM else f"{COMPONENT_DIM}_"
        return xr.DataArray(factor, self._select_coords([dim]), (dim, column_dim))
