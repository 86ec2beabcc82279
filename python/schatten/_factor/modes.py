"""Validation of the arguments that list modes."""

from collections.abc import Iterable

from .._validation.scalars import unwrap_scalar, validate_mode


def list_modes(value: int | Iterable[int], order: int, name: str) -> list[int]:
    """Return one mode or several as nonnegative numbers, in the given order."""
    value = unwrap_scalar(value, name)
    modes = value if isinstance(value, Iterable) else [value]
    return [validate_mode(mode, order, name) for mode in modes]


def validate_modes(value: int | Iterable[int], order: int, name: str) -> frozenset[int]:
    """Return one mode or several as a set of nonnegative numbers."""
    return frozenset(list_modes(value, order, name))
