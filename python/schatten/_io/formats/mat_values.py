"""MATLAB's arrays and the Tensor Toolbox's objects, independent of the version of the file."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.io.matlab import MatlabObject

from ..._factor.cp_model import CPModel
from ..._factor.tucker_model import TuckerModel
from ..._tensor.sparse_tensor import SparseTensor, is_small
from ..._validation.arrays import Array
from ..source import as_writable_array, require_array_memory

CLASS_DTYPES = {"logical": "?"} | {
    name: name for bits in (8, 16, 32, 64) for name in (f"uint{bits}", f"int{bits}")
} | {"single": "f4", "double": "f8"}  # fmt: skip
TOOLBOX_CLASSES = ("tensor", "sptensor", "ktensor", "ttensor")
TOOLBOX_SHAPE = (2, 2)  # MATLAB lists an object as 1 x 1, but it must count as a tensor
_LAST_INDEX = re.compile(r"[({](\d+)[)}](?=[^({]*$)")


@dataclasses.dataclass(frozen=True)
class MatArray:
    """A numeric array or Tensor Toolbox object at any depth of a file."""

    name: str
    """The MATLAB expression for it, such as ``run(2).frames`` or ``slices{3}``."""
    shape: tuple[int, ...]
    read: Callable[[], Any]


def cast_to_class(array: Array, class_name: str) -> Array:
    """Convert `array` to the dtype of a MATLAB class, or to the complex dtype that holds it."""
    dtype = np.dtype(CLASS_DTYPES[class_name])
    is_complex = array.dtype.kind == "c"
    return array.astype(np.result_type(dtype, np.complex64) if is_complex else dtype, copy=False)


def format_element_name(name: str, index: int, count: int) -> str:
    """Return the name of element `index`, counted from 0, of a struct array of size `count`."""
    return name if count == 1 else f"{name}({index + 1})"


def find_stacks(arrays: Sequence[MatArray]) -> Iterator[MatArray]:
    """Yield, for each cell or struct array of equally shaped elements, their stack."""
    groups: dict[str, list[MatArray]] = {}
    for array in arrays:
        if (name := _LAST_INDEX.sub("", array.name)) != array.name:
            groups.setdefault(name, []).append(array)
    for name, elements in groups.items():
        # An empty or non-numeric element would shift the index of those that follow it.
        is_consecutive = _LAST_INDEX.findall(elements[-1].name) == [str(len(elements))]
        if len(elements) > 1 and is_consecutive and len({x.shape for x in elements}) == 1:

            def read_stack(elements: list[MatArray] = elements) -> Array:
                return np.stack(
                    [as_writable_array(element.read(), allow_complex=True) for element in elements],
                    -1,
                )

            yield MatArray(name, (*elements[0].shape, len(elements)), read_stack)


def convert_sparse_matrix(matrix: Any) -> Array | SparseTensor:
    """Return a dense array, or a SparseTensor if the matrix is large and mostly zero."""
    if matrix.format == "csc":
        matrix.check_format()  # SciPy would write to the address that a corrupt index gives
        if (np.diff(matrix.indptr) < 0).any():  # which SciPy checks only if there are entries
            raise ValueError("the file is corrupt: the columns of a sparse matrix overlap")
    if matrix.dtype.kind not in "biuf":
        raise TypeError(f"the matrix has dtype {matrix.dtype}; it must hold real numbers")
    if not is_small(matrix.shape, matrix.nnz):
        return SparseTensor.from_scipy(matrix)
    require_array_memory(matrix.shape)
    return np.asarray(matrix.toarray(), bool if matrix.dtype == bool else float)


def convert_toolbox_object(class_name: str, fields: Mapping[str, Any]) -> Any:
    """Return an array, a SparseTensor, (weights, factors) or (core, factors)."""
    if class_name in ("ktensor", "ttensor"):
        factors = [cast_to_class(factor, "double") for factor in fields["u"]]
        if class_name == "ktensor":
            return cast_to_class(fields["lambda"].ravel(), "double"), factors
        return as_writable_array(fields["core"], allow_complex=True), factors
    shape = tuple(int(length) for length in fields["size"].ravel())
    if class_name == "tensor":
        return fields["data"].reshape(shape, order="F")  # MATLAB drops trailing modes of length 1
    coords = fields["subs"].reshape(-1, len(shape)).astype(np.int64) - 1
    return SparseTensor(coords, fields["vals"].ravel(), shape, absent="zero")


def create_toolbox_object(value: Any) -> MatlabObject | None:
    """Return the Tensor Toolbox object for a model or a sparse tensor, and otherwise None."""
    if isinstance(value, CPModel):
        weights, factors = value
        return _create_object("ktensor", {"lambda": weights[:, None], "u": _create_cell(factors)})
    if isinstance(value, TuckerModel):
        core, factors = value
        tensor = _create_object("tensor", {"data": core, "size": np.array([core.shape], float)})
        return _create_object("ttensor", {"core": tensor, "u": _create_cell(factors)})
    if isinstance(value, SparseTensor) and value.absent == "zero":
        entries = {"subs": value.coords + 1.0, "vals": value.values[:, None]}
        return _create_object("sptensor", entries | {"size": np.array([value.shape], float)})
    return None


def _create_object(class_name: str, fields: Mapping[str, Any]) -> MatlabObject:
    record = np.empty((1, 1), [(name, object) for name in fields])
    for name, value in fields.items():
        record[0, 0][name] = value
    return MatlabObject(record, class_name)


def _create_cell(matrices: Any) -> Array:
    return np.fromiter(matrices, object).reshape(-1, 1)
