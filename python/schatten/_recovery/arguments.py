"""The arguments that `denoise`, `complete` and `robust_pca` share, and their validation."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from numpy.typing import ArrayLike

from .._convex.norms import NormLike
from .._runtime.progress import Progress
from .._validation.arrays import Array, Bounds, as_real_array, broadcast_argument, validate_entries
from .._validation.scalars import validate_mode

type Ordered = Iterable[int] | Mapping[int, ArrayLike] | int | None


@dataclass(frozen=True, kw_only=True)
class RecoveryOptions:
    """The keyword arguments of a recovery call, before validation."""

    mask: ArrayLike | None
    domain: ArrayLike | None
    bounds: Bounds | None
    sigma: ArrayLike | None
    modes: Iterable[int] | int | None
    ordered: Ordered
    noise_mode: int | None
    norm: NormLike | None
    lam: float | None
    refine: bool
    seed: int
    n_threads: int | None
    progress: Progress

    def validate_modes(self, mode_count: int) -> tuple[int, ...]:
        """Return the sorted modes in which the signal has low rank."""
        if self.modes is None:
            return tuple(range(mode_count))
        modes = self.modes if isinstance(self.modes, Iterable) else [self.modes]
        if not (indices := {validate_mode(k, mode_count, "modes") for k in modes}):
            raise ValueError(f"modes={self.modes!r}: it must contain at least one mode")
        return tuple(sorted(indices))

    def validate_noise_mode(self, mode_count: int) -> int | None:
        """Return `noise_mode` as a nonnegative index, or None."""
        if self.noise_mode is None:
            return None
        return validate_mode(self.noise_mode, mode_count, "noise_mode")

    def validate_sigma(self, shape: tuple[int, ...]) -> Array | None:
        """Return `sigma` as a float64 array with as many modes as `shape`, or None."""
        if self.sigma is None:
            return None
        sigma = as_real_array(self.sigma, "sigma").astype(float)
        is_valid = (sigma > 0) & (sigma < math.inf)
        validate_entries(sigma, is_valid, "sigma", "it must be positive and finite")
        broadcast_argument(sigma, shape, "sigma")
        return sigma.reshape((1,) * (len(shape) - sigma.ndim) + sigma.shape)
