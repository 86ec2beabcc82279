"""The exponents and mode weights that define a structured Schatten norm."""

import abc
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from numpy.typing import ArrayLike

from .._core import Norm as NativeNorm
from .._core import validate_mode_weights
from .._tensor.random_matrix import compute_noise_edges
from .._validation.arrays import Array, as_real_array
from .._validation.scalars import validate_choice, validate_real
from .tubal import Tubal

type SolverNorm = StructuredNorm | Tubal
type Weights = Sequence[float] | Array | Literal["scaled", "inverse-scaled"] | None


def _compute_conjugate_exponent(p: float) -> float:
    return math.inf if p == 1 else 1 if p == math.inf else p / (p - 1)


@dataclass(frozen=True)
class StructuredNorm(abc.ABC):
    """Base class of `Overlapped` and `Latent`, with everything that a solver reads from a norm."""

    p: float = 1
    q: float = 1
    weights: Weights = None

    IS_LATENT: ClassVar[bool]
    EXCLUDED_WEIGHT: ClassVar[float]  # The weight that excludes a mode from the norm.

    def __post_init__(self) -> None:
        for name in ("p", "q"):
            exponent = validate_real(getattr(self, name), name, minimum=1, infinite=True)
            if not isinstance(getattr(self, name), int):  # an int keeps its form in the repr
                object.__setattr__(self, name, exponent)
        if isinstance(self.weights, str):
            validate_choice(self.weights, "weights", ("scaled", "inverse-scaled"))
        elif self.weights is not None:
            object.__setattr__(self, "weights", self._validate_weights(self.weights))

    @abc.abstractmethod
    def __call__(self, x: ArrayLike, *, n_threads: int | None = None) -> float:
        """Compute the norm of the tensor `x`."""

    @abc.abstractmethod
    def dual(self) -> StructuredNorm:
        """Return the dual norm."""

    def mode_weights(self, shape: Sequence[int]) -> tuple[float, ...]:
        """Compute the weight of each mode.

        Parameters
        ----------
        shape
            Shape of the tensor, which determines the ``"scaled"`` weights.

        Returns
        -------
        tuple of float
            One weight for each mode of `shape`.
        """
        if self.weights is None:
            return (1.0,) * len(shape)
        if isinstance(self.weights, str):
            noise_edges = compute_noise_edges(shape)
            exponent = 1 if self.weights == "scaled" else -1
            return tuple(((noise_edges / noise_edges.mean()) ** exponent).tolist())
        if len(self.weights) != len(shape):
            raise ValueError(
                f"weights={self.weights} has {len(self.weights)} entries; "
                f"a tensor of shape {tuple(shape)} needs {len(shape)}"
            )
        return tuple(self.weights)

    def _create_native_norm(self, shape: Sequence[int]) -> NativeNorm:
        """Validate the weights against `shape`, and return the core's description of the norm."""
        return NativeNorm(self.IS_LATENT, self.p, self.q, self.mode_weights(shape))

    def _validate_weights(self, value: ArrayLike) -> tuple[float, ...]:
        weights = as_real_array(value, "weights").astype(float)
        if weights.ndim != 1:
            raise ValueError(f"weights={value!r}: it must be a sequence with one number per mode")
        validate_mode_weights(weights.tolist(), self.IS_LATENT)
        return tuple(weights.tolist())

    def _compute_dual_parameters(self) -> tuple[float, float, Weights]:
        """Return `p`, `q` and `weights` of the dual norm."""
        weights = self.weights
        if isinstance(weights, str):
            weights = "inverse-scaled" if weights == "scaled" else "scaled"
        elif weights is not None:
            weights = tuple(1 / weight if weight else math.inf for weight in weights)
        return _compute_conjugate_exponent(self.p), _compute_conjugate_exponent(self.q), weights
