"""The matricised tensor times Khatri-Rao product (MTTKRP)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from .._core import compute_mttkrp
from .._runtime.memory import require_memory
from .._tensor.sparse_tensor import as_sparse
from .._tensor.tensor_like import TensorLike
from .._validation.arrays import Array, as_complex_array, as_tensor, validate_entries
from .._validation.scalars import validate_mode, validate_thread_count
from .data import FactorData, as_finite_array


def mttkrp(
    x: TensorLike, factors: Sequence[ArrayLike], mode: int, *, n_threads: int | None = None
) -> Array:
    """Compute ``unfold(x, mode) @ khatri_rao(other factors)`` without forming either matrix.

    Complex factors are conjugated, as in TensorLy and in the normal equations of CP.

    Parameters
    ----------
    x
        A dense tensor with finite entries, or a sparse one, whose stored entries are summed over.
    factors
        For each mode k, a matrix of shape (x.shape[k], rank). ``factors[mode]`` is ignored.
    mode
        Mode of the unfolding.
    n_threads
        As for `solve`.

    Returns
    -------
    ndarray of shape (x.shape[mode], rank)
        The product, in the precision of `x`. It is complex if `x` or a factor is, which requires a
        dense `x`.
    """
    tensor = as_sparse(x) or as_tensor(x, "x", allow_complex=True)  # type: ignore[arg-type]
    mode = validate_mode(mode, tensor.ndim)
    if len(factors) != tensor.ndim:
        raise ValueError(
            f"factors has {len(factors)} items; it needs one for each mode of shape {tensor.shape}"
        )
    other_factors = {
        k: as_finite_array(factor, f"factors[{k}]", 2)
        for k, factor in enumerate(factors)
        if k != mode
    }
    rank = next(iter(other_factors.values())).shape[1]
    for k, factor in other_factors.items():
        if factor.shape != (expected := (tensor.shape[k], rank)):
            raise ValueError(f"factors[{k}] has shape {factor.shape}; it must be {expected}")
    if isinstance(tensor, np.ndarray) and any(map(np.iscomplexobj, other_factors.values())):
        tensor = as_complex_array(tensor, "x")
    data = FactorData(tensor, None, validate_thread_count(n_threads), allow_complex=True)
    other_factors[mode] = np.zeros((tensor.shape[mode], rank))
    if isinstance(tensor, np.ndarray) and data.has_missing:
        validate_entries(tensor, ~np.isnan(tensor), "x", "every entry must be finite")
    require_memory(data.estimate_cp_bytes(rank), "mttkrp")
    rows = [
        data.pack_factor(data.convert_model_array(other_factors[k], f"factors[{k}]"))
        for k in range(tensor.ndim)
    ]
    product = data.unpack_factor(compute_mttkrp(data.native, rows, mode, data.thread_count))
    return product.astype(data.dtype, copy=False)
