"""Unfoldings, mode products, and products of matrices and of tensors.

Every operand may be complex, and none is conjugated.
"""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from .._core import compute_mode_product
from .._runtime.memory import require_memory
from .._validation.arrays import (
    Array,
    as_complex_array,
    as_float_array,
    as_tensor,
    as_unmasked_array,
    is_contiguous,
    is_native_float_array,
)
from .._validation.scalars import (
    validate_choice,
    validate_mode,
    validate_shape,
    validate_thread_count,
)

_ORDERS = ("C", "F")


def unfold(x: ArrayLike, mode: int, order: Literal["C", "F"] = "C") -> Array:
    """Rearrange a tensor into the matrix whose columns are its fibres along `mode`.

    Parameters
    ----------
    x
        Tensor with at least 2 modes.
    mode
        Mode that indexes the rows.
    order
        Order of the columns. With ``"C"`` the last of the other modes varies fastest, as in
        TensorLy. With ``"F"`` the first does, as in Kolda and Bader.

    Returns
    -------
    ndarray of shape (x.shape[mode], x.size // x.shape[mode])
        The unfolding. As with `numpy.reshape`, it is a view of `x` if the strides allow one.
    """
    tensor = as_tensor(x, "x", allow_complex=True)
    validate_choice(order, "order", _ORDERS)
    mode = validate_mode(mode, tensor.ndim)
    transposed = tensor.transpose(mode, *range(mode), *range(mode + 1, tensor.ndim))
    return transposed.reshape((len(transposed), -1), order=order)


def fold(
    matrix: ArrayLike, mode: int, shape: Sequence[int], order: Literal["C", "F"] = "C"
) -> Array:
    """Rearrange an unfolding into a tensor. This is the inverse of `unfold`.

    Parameters
    ----------
    matrix
        Unfolding, of shape (shape[mode], prod(shape) // shape[mode]).
    mode
        Mode that indexes the rows of `matrix`.
    shape
        Shape of the tensor.
    order
        Order of the columns, as for `unfold`.

    Returns
    -------
    ndarray of shape `shape`
        The tensor whose unfolding along `mode` is `matrix`.
    """
    array, lengths = as_tensor(matrix, "matrix", allow_complex=True), validate_shape(shape)
    validate_choice(order, "order", _ORDERS)
    mode = validate_mode(mode, len(lengths))
    other_lengths = lengths[:mode] + lengths[mode + 1 :]
    if array.shape != (expected := (lengths[mode], math.prod(other_lengths))):
        raise ValueError(
            f"matrix has shape {array.shape}; mode {mode} of shape {lengths} unfolds to {expected}"
        )
    transposed = array.reshape((lengths[mode], *other_lengths), order=order)
    return transposed.transpose(*range(1, mode + 1), 0, *range(mode + 1, len(lengths)))


def mode_product(
    x: ArrayLike, matrix: ArrayLike, mode: int, *, n_threads: int | None = None
) -> Array:
    """Multiply each fibre of `x` along `mode` by `matrix`, without copying an unfolding.

    Parameters
    ----------
    x
        Tensor with at least 2 modes.
    matrix
        Matrix of shape (n_rows, x.shape[mode]), or a vector of shape (x.shape[mode],).
    mode
        Mode to multiply.
    n_threads
        As for `solve`.

    Returns
    -------
    ndarray
        The tensor whose unfolding along `mode` is ``matrix @ unfold(x, mode)``. It has length
        n_rows along `mode`, and the other lengths, the precision and the memory order of `x`.
        It is complex if either operand is. For a vector, the result does not have `mode`.
    """
    tensor, factor = as_tensor(x, "x", allow_complex=True), _convert_operand(matrix, "matrix")
    mode = validate_mode(mode, tensor.ndim)
    if factor.ndim not in (1, 2) or factor.shape[-1] != tensor.shape[mode] or not factor.size:
        raise ValueError(
            f"matrix has shape {factor.shape}; it must be a vector or a nonempty matrix with "
            f"{tensor.shape[mode]} columns, the length of mode {mode}"
        )
    if factor.ndim == 1:
        return mode_product(tensor, factor[None], mode, n_threads=n_threads).squeeze(mode)
    if factor.dtype.kind == "c":
        tensor = as_complex_array(tensor, "x")
    copy_count = len(factor) / tensor.shape[mode] + (not is_contiguous(tensor))
    require_memory(copy_count * tensor.nbytes, "mode_product")
    return compute_mode_product(tensor, factor, mode, validate_thread_count(n_threads))


def _convert_operand(value: ArrayLike, name: str) -> Array:
    return as_float_array(as_unmasked_array(value, name, allow_complex=True), name)


def _get_product_itemsize(arrays: list[Array]) -> float:
    """Return an upper bound on the bytes of one entry of a product of `arrays`."""
    return 16.0 if any(array.dtype.kind == "c" for array in arrays) else 8.0


def _as_operands(values: Iterable[ArrayLike], name: str, ndim: int | None = None) -> list[Array]:
    """Convert `values` to float arrays. A single one is copied, so that no result aliases it."""
    arrays = []
    for k, value in enumerate(values):
        array = value if is_native_float_array(value) else _convert_operand(value, f"{name}[{k}]")
        if ndim not in (None, array.ndim):
            raise ValueError(f"{name}[{k}] has shape {array.shape}; it must be a matrix")
        arrays.append(array)
    if not arrays:
        raise ValueError(f"{name} is empty; it must have at least one item")
    return [arrays[0].copy()] if len(arrays) == 1 else arrays


def kronecker(matrices: Iterable[ArrayLike], order: Literal["C", "F"] = "C") -> Array:
    """Compute the Kronecker product of matrices.

    Parameters
    ----------
    matrices
        Matrices of shapes (m_k, n_k).
    order
        ``"F"`` reverses `matrices`. Given the factors of the other modes in ascending order, the
        product matches `unfold` with the same `order`.

    Returns
    -------
    ndarray of shape (prod(m_k), prod(n_k))
        The Kronecker product.
    """
    arrays = _as_operands(matrices, "matrices", 2)
    step = 1 if validate_choice(order, "order", _ORDERS) == "C" else -1
    require_memory(
        _get_product_itemsize(arrays) * math.prod(array.size for array in arrays), "kronecker"
    )
    return functools.reduce(_compute_kronecker_pair, arrays[::step])


def _compute_kronecker_pair(a: Array, b: Array) -> Array:
    # Repeating the rows of both operands first makes NumPy's inner loop span a row of the result.
    left, right = a.repeat(b.shape[1], 1), b[:, None].repeat(a.shape[1], 1)
    blocks = left[:, None] * right.reshape(len(b), left.shape[1])
    return np.asarray(blocks.reshape(len(a) * len(b), left.shape[1]))


def khatri_rao(matrices: Iterable[ArrayLike], order: Literal["C", "F"] = "C") -> Array:
    """Compute the Khatri-Rao product: the Kronecker products of corresponding columns.

    For a CP tensor, ``unfold(x, 0, order)`` is ``A @ khatri_rao([B, C], order).T`` in either order.

    Parameters
    ----------
    matrices
        Matrices of shapes (m_k, rank).
    order
        ``"F"`` reverses `matrices`.

    Returns
    -------
    ndarray of shape (prod(m_k), rank)
        The Khatri-Rao product.
    """
    arrays = _as_operands(matrices, "matrices", 2)
    step = 1 if validate_choice(order, "order", _ORDERS) == "C" else -1
    column_counts = [array.shape[1] for array in arrays]
    if len(set(column_counts)) > 1:
        raise ValueError(f"matrices have {column_counts} columns; the counts must be equal")
    entry_count = column_counts[0] * math.prod(map(len, arrays))
    require_memory(_get_product_itemsize(arrays) * entry_count, "khatri_rao")
    return functools.reduce(lambda b, a: _compute_khatri_rao_pair(a, b), arrays[::-step])


def _compute_khatri_rao_pair(a: Array, b: Array) -> Array:
    # A short inner loop is slow in NumPy, so the longer axis of b is the innermost.
    shape = len(a) * len(b), a.shape[1]
    if len(b) <= b.shape[1]:
        return np.asarray(np.multiply(a[:, None], b, order="C").reshape(shape))
    columns = np.multiply(a.T[:, :, None], np.ascontiguousarray(b.T)[:, None], order="C")
    return np.asarray(columns.reshape(shape[::-1]).T)


def hadamard(arrays: Iterable[ArrayLike]) -> Array:
    """Compute the entrywise product of arrays.

    Parameters
    ----------
    arrays
        Arrays of the same shape.

    Returns
    -------
    ndarray
        A new array of that shape, in the highest precision among `arrays`.
    """
    operands = _as_operands(arrays, "arrays")
    shapes = [operand.shape for operand in operands]
    if len(set(shapes)) > 1:
        raise ValueError(f"arrays have shapes {shapes}; they must all be the same")
    result = operands[0] * operands[1] if len(operands) > 1 else operands[0]
    for operand in operands[2:]:
        if result.ndim > 0 and np.can_cast(operand.dtype, result.dtype):
            result *= operand
        else:
            result = result * operand
    return result


def outer(arrays: Iterable[ArrayLike]) -> Array:
    """Compute the outer product of arrays.

    Parameters
    ----------
    arrays
        Arrays of any shapes.

    Returns
    -------
    ndarray
        The product, whose shape is the concatenation of the shapes of `arrays`.
    """
    operands = _as_operands(arrays, "arrays")
    entry_count = math.prod(operand.size for operand in operands)
    require_memory(_get_product_itemsize(operands) * entry_count, "outer")
    return functools.reduce(np.multiply.outer, operands)
