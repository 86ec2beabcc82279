"""Conversion of the `operator` and `shape` arguments to the core's linear operator."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._core import LinearOperator as NativeOperator
from .._runtime.optional_imports import is_instance
from .._tensor.sparse_tensor import is_scipy_sparse
from .._validation.arrays import (
    Array,
    as_complex_array,
    as_float_array,
    as_unmasked_array,
    get_float_type,
)
from .._validation.scalars import validate_shape

type OperatorLike = ArrayLike | Any  # also a SciPy sparse array or LinearOperator

# Multiplications for each input and output entry of a LinearOperator, as in a Fourier transform.
_ASSUMED_MULTIPLICATIONS_PER_ENTRY = 20


@dataclass(frozen=True)
class LinearMap:
    """A validated `operator`, which acts on the entries of a tensor of `shape` in C order."""

    operator: Any
    """A float array, a sparse array in CSR format, or a LinearOperator."""
    shape: tuple[int, ...]
    has_intercept: bool = False
    """Whether to fit an unpenalised intercept. Each column of `operator` must then sum to 0."""

    @property
    def dtype(self) -> type[np.inexact[Any]]:
        """The float or complex type of the operator's entries."""
        return get_float_type(np.empty(0, self.operator.dtype))

    def create_native_operator(self, is_complex: bool) -> NativeOperator:
        """Return the core's operator, for a problem that is complex if `is_complex`."""
        operator = self.operator
        if isinstance(operator, np.ndarray):
            matrix = as_complex_array(operator, "operator") if is_complex else operator
            return NativeOperator(self.shape, is_complex, matrix, has_intercept=self.has_intercept)
        if is_scipy_sparse(operator):
            products = operator.dot, operator.T.conj(copy=False).dot
            multiplication_count = operator.nnz
        else:
            products = operator.matvec, operator.rmatvec
            multiplication_count = _ASSUMED_MULTIPLICATIONS_PER_ENTRY * sum(operator.shape)
        splits_parts = is_complex and not np.issubdtype(self.dtype, np.complexfloating)
        apply, apply_adjoint = (_wrap_product(product, splits_parts) for product in products)
        return NativeOperator(
            self.shape,
            is_complex,
            apply=apply,
            apply_adjoint=apply_adjoint,
            multiplication_count=multiplication_count,
            has_intercept=self.has_intercept,
        )


def _wrap_product(
    product: Callable[[Array], Array], splits_parts: bool
) -> Callable[[Array, Array], None]:
    """Return a function that sets `out` to `product` of a copy of `x`, or of each of its parts."""

    def apply_product(x: Array, out: Array) -> None:
        pairs = [(x.real, out.real), (x.imag, out.imag)] if splits_parts else [(x, out)]
        for source, destination in pairs:
            np.copyto(destination, product(source.flatten()).reshape(out.shape))

    return apply_product


def as_linear_map(operator: OperatorLike | None, shape: Sequence[int] | None) -> LinearMap | None:
    """Validate these arguments of `solve`. Return None if both are None."""
    if operator is None:
        if shape is not None:
            raise ValueError(f"shape={shape} requires operator; without one it is that of data")
        return None
    if shape is None:
        raise ValueError("operator requires shape, the shape of the tensor on which it acts")
    lengths = validate_shape(shape)
    converted: Any = operator
    if not is_scipy_sparse(operator) and not is_instance(
        operator, "scipy.sparse.linalg", "LinearOperator"
    ):
        array = as_unmasked_array(operator, "operator", allow_complex=True)
        converted = as_float_array(array, "operator")
    if len(converted.shape) != 2 or converted.shape[1] != math.prod(lengths):
        raise ValueError(
            f"operator has shape {converted.shape}; it must be a matrix with one column for each "
            f"of the {math.prod(lengths)} entries of shape={lengths}"
        )
    return LinearMap(converted.tocsr() if is_scipy_sparse(converted) else converted, lengths)
