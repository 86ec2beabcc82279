"""The tubal nuclear norm of the t-SVD, and its dual."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from .._core import Norm as NativeNorm
from .._core import TransformKind, TubalNorm, evaluate_norm
from .._runtime.memory import require_memory
from .._validation.arrays import as_tensor, validate_entries
from .._validation.scalars import (
    MAX_INDEX,
    unwrap_scalar,
    validate_choice,
    validate_integer,
    validate_mode,
    validate_thread_count,
)


def _as_mode_tuple(value: object, name: str) -> tuple[int, ...]:
    items = unwrap_scalar(value, name)
    modes = items if isinstance(items, Iterable) and not isinstance(items, str) else [items]
    return tuple(validate_integer(mode, name, minimum=-MAX_INDEX) for mode in modes)


def _resolve_distinct_modes(modes: Sequence[int], order: int, name: str) -> list[int]:
    resolved = [validate_mode(mode, order, name) for mode in modes]
    if len(set(resolved)) < len(resolved):
        raise ValueError(f"{name}={modes} repeats a mode; the modes must be distinct")
    return resolved


@dataclass(frozen=True)
class Tubal:
    """The tubal nuclear norm, which promotes a low rank in the t-SVD.

    Its value is the sum of the nuclear norms of the matrices over `modes`, after a unitary
    transform of all other modes.

    Parameters
    ----------
    transform : {"dct", "fft"}, default="dct"
        The orthonormal DCT-II, or the unitary discrete Fourier transform.
    modes : pair of int, default=(0, 1)
        The row mode and the column mode of the matrices.
    differences : sequence of int, default=()
        If not empty, the value is the mean, over these modes, of that norm of
        ``np.diff(x, axis=mode)``. This correlated total variation also promotes smoothness. It is
        zero for a tensor that is constant along all of these modes.
    """

    transform: Literal["dct", "fft"] = "dct"
    modes: Sequence[int] = (0, 1)
    differences: Sequence[int] = ()

    IS_LATENT: ClassVar[bool] = False

    def __post_init__(self) -> None:
        validate_choice(self.transform, "transform", TransformKind.__members__)
        for name in ("modes", "differences"):
            object.__setattr__(self, name, _as_mode_tuple(getattr(self, name), name))
        if len(self.modes) != 2 or self.modes[0] == self.modes[1]:
            raise ValueError(f"modes={self.modes}: it must be a pair of distinct modes")

    def __call__(self, x: ArrayLike, *, n_threads: int | None = None) -> float:
        """Compute the norm of the tensor `x`, using `n_threads` threads as `solve` does."""
        return _evaluate_tubal_norm(self, x, n_threads, is_dual=False)

    def dual(self) -> TubalDual:
        """Return the dual norm, which is the largest spectral norm of the transformed matrices.

        With `differences` the norm vanishes on a subspace and has no dual: that raises ValueError.
        """
        if self.differences:
            raise ValueError(
                f"differences={self.differences} makes the norm zero for a constant tensor, so it "
                "has no dual norm; dual() requires differences=()"
            )
        return TubalDual(self)

    def _create_native_norm(self, shape: Sequence[int]) -> NativeNorm:
        """Validate the modes against `shape`, and return the core's description of the norm."""
        modes = _resolve_distinct_modes(self.modes, len(shape), "modes")
        differences = _resolve_distinct_modes(self.differences, len(shape), "differences")
        for mode in differences:
            if shape[mode] < 2:
                raise ValueError(
                    f"differences={self.differences} includes mode {mode}, which has length 1 in "
                    f"shape {tuple(shape)}; each must have length 2 or more"
                )
        tubal = TubalNorm(TransformKind[self.transform], modes, differences)
        return NativeNorm(False, 1, 1, [1] * len(shape), tubal)


@dataclass(frozen=True)
class TubalDual:
    """The dual of a `Tubal` norm. It can be evaluated, but it is not a penalty of `solve`."""

    primal: Tubal

    def __call__(self, x: ArrayLike, *, n_threads: int | None = None) -> float:
        """Compute the largest singular value of the transformed matrices of the tensor `x`."""
        return _evaluate_tubal_norm(self.primal, x, n_threads, is_dual=True)

    def dual(self) -> Tubal:
        """Return the tubal nuclear norm."""
        return self.primal


def _evaluate_tubal_norm(
    norm: Tubal, x: ArrayLike, n_threads: int | None, *, is_dual: bool
) -> float:
    tensor = as_tensor(x, "x", allow_complex=True)
    native_norm = norm._create_native_norm(tensor.shape)
    require_memory(native_norm.estimate_evaluation_bytes(tensor), "the tubal norm of x")
    validate_entries(tensor, np.isfinite(tensor), "x", "every entry must be finite")
    return evaluate_norm(tensor, native_norm, is_dual, validate_thread_count(n_threads))
