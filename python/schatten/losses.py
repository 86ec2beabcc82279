"""The losses that `solve` accepts. Each is summed over the observed entries and has minimum 0.

In the formulas, ``w`` is an entry of the estimate and ``y`` is the observed value.
"""

from dataclasses import dataclass
from typing import ClassVar

from ._validation.scalars import validate_choice, validate_positive

__all__ = ["Absolute", "Huber", "Logistic", "Loss", "Poisson", "Squared"]


@dataclass(frozen=True)
class Loss:
    """Base class of the losses. `name` selects the implementation in the core."""

    name: ClassVar[str]

    @property
    def parameter(self) -> float:
        """The scalar parameter that is passed to the core, or 0 if the loss has none."""
        return 0


class Squared(Loss):
    """The squared loss ``(w - y)^2 / 2``, for Gaussian noise."""

    name = "squared"


class Absolute(Loss):
    """The absolute loss ``|w - y|``, for sparse outliers."""

    name = "absolute"


@dataclass(frozen=True)
class Huber(Loss):
    """The Huber loss, for Gaussian noise with outliers.

    It is ``(w - y)^2 / 2`` for ``|w - y| <= delta``, and continues linearly beyond that.

    Parameters
    ----------
    delta
        Positive residual, in the units of the data, at which the loss becomes linear.
    """

    delta: float = 1
    name = "huber"

    def __post_init__(self) -> None:
        object.__setattr__(self, "delta", validate_positive(self.delta, "delta"))

    @property
    def parameter(self) -> float:
        """The value of `delta`."""
        return self.delta


class Logistic(Loss):
    """The logistic loss ``log(1 + exp(w)) - y w``, minus its minimum over ``w``.

    The data are labels 0 and 1, or proportions between them. The estimate contains log-odds.
    """

    name = "logistic"


class Poisson(Loss):
    """The Poisson loss ``exp(w) - y w``, minus its minimum over ``w``.

    The data are nonnegative counts. The estimate contains the logarithms of their means.
    """

    name = "poisson"


BY_NAME = {loss.name: loss for loss in (Squared, Absolute, Huber, Logistic, Poisson)}


def as_loss(loss: Loss | str) -> Loss:
    """Convert the name of a loss to that loss with default parameters."""
    return loss if isinstance(loss, Loss) else BY_NAME[validate_choice(loss, "loss", BY_NAME)]()
