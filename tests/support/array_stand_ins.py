"""Stand-ins for the arrays of libraries that the test suite does not install."""

import types

import numpy as np


class AstropyMasked(np.ndarray):
    """The protocol of `astropy.utils.masked.Masked`, which is not a `numpy.ma` subclass."""

    @property
    def unmasked(self):
        return self.view(np.ndarray)


class DaskArray:
    """The protocol of a Dask array, whose `__array__` discards the masks of its chunks."""

    def __init__(self, array):
        self.array = array

    def __dask_graph__(self):
        return {}

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.array)

    def compute(self):
        return self.array


class PolarsFrame:
    """The protocol of a Polars DataFrame. Arrow arrays have the protocol of its columns."""

    def __init__(self, columns):
        self.series = columns

    def iter_columns(self):
        return iter(self.series)


class TorchTensor:
    """The protocol of a dense `torch.Tensor`."""

    device, layout = types.SimpleNamespace(type="cpu"), "torch.strided"

    def __init__(self, array):
        self.array, self.dtype, self.shape = array, f"torch.{array.dtype}", array.shape

    def detach(self):
        return self

    def numpy(self):
        return self.array


class TorchMaskedTensor(TorchTensor):
    """The protocol of `torch.masked.MaskedTensor`, whose mask is True at valid entries."""

    def get_data(self):
        return TorchTensor(self.array.data)

    def get_mask(self):
        return TorchTensor(~self.array.mask)


class TorchSparseTensor(TorchTensor):
    """The protocol of a sparse `torch.Tensor`."""

    layout = "torch.sparse_coo"
    to_sparse_coo = coalesce = TorchTensor.detach

    def dense_dim(self):
        return 0

    def element_size(self):
        return self.array.itemsize

    def indices(self):
        return TorchTensor(np.argwhere(self.array).T)

    def values(self):
        return TorchTensor(self.array[self.array != 0])

    def to_dense(self):
        return TorchTensor(self.array)


class PydataSparse:
    """The protocol of `sparse.COO`, with the `tocoo` of `sparse.GCXS`."""

    def __init__(self, array, fill_value):
        is_stored = ~np.isclose(array, fill_value, rtol=0, atol=0, equal_nan=True)
        self.coords, self.data = np.argwhere(is_stored).T, array[is_stored]
        self.shape, self.ndim, self.dtype = array.shape, array.ndim, array.dtype
        self.fill_value = fill_value

    def __array_namespace__(self, api_version=None):
        return np

    def __array__(self, dtype=None, copy=None):
        raise RuntimeError("Cannot convert a sparse array to dense automatically.")

    def asformat(self, name="coo"):
        return self

    tocoo = asformat

    def todense(self):
        dense = np.full(self.shape, self.fill_value, self.dtype)
        dense[tuple(self.coords)] = self.data
        return dense
