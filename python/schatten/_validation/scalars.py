"""Validation of scalar arguments. Each error names the parameter, its value and the constraint.

A zero-dimensional array of any library is accepted wherever a scalar is.
"""

import math
import numbers
from collections.abc import Collection, Iterable
from typing import Any

from .containers import split_mask

# Checks against abstract classes are slow, so the concrete types come first.
_REAL_TYPES, _INTEGER_TYPES = (float, int, numbers.Real), (int, numbers.Integral)

MAX_INDEX = 2**63 - 1  # Indices and entry counts are signed 64-bit integers.


def unwrap_scalar(value: Any, name: str) -> Any:
    """Return the Python scalar in a zero-dimensional array, and any other `value` unchanged."""
    if getattr(value, "ndim", None) != 0:
        return value
    array, missing_mask = split_mask(value, name)
    if missing_mask is not None:
        raise ValueError(f"{name} is masked; it must have a value")
    # item() would turn nanosecond times into integers.
    return array[()] if array.dtype.kind in "mM" else array.item()


def _as_float(value: object, name: str) -> float:
    scalar = value if isinstance(value, _REAL_TYPES) else unwrap_scalar(value, name)
    if not isinstance(scalar, _REAL_TYPES):
        raise TypeError(f"{name}={scalar!r}: it must be a real number")
    return float(scalar)


def _as_int(value: object, name: str) -> int:
    if type(value) is int:
        return value
    scalar = unwrap_scalar(value, name)
    if isinstance(scalar, bool) or not isinstance(scalar, _INTEGER_TYPES):
        raise TypeError(f"{name}={scalar!r}: it must be an integer")
    return int(scalar)


def validate_real(value: object, name: str, *, minimum: float = 0, infinite: bool = False) -> float:
    """Return `value` as a float of at least `minimum`, and finite unless `infinite` is True."""
    number = value if type(value) is float else _as_float(value, name)
    if not number >= minimum or (math.isinf(number) and not infinite):
        rule = f"at least {minimum:g}" if infinite else f"finite and at least {minimum:g}"
        raise ValueError(f"{name}={number:g}: it must be {rule}")
    return number


def validate_positive(value: object, name: str, *, infinite: bool = False) -> float:
    """Return `value` as a positive float that is finite unless `infinite` is True."""
    number = _as_float(value, name)
    if not number > 0:
        raise ValueError(f"{name}={number:g}: it must be positive")
    return validate_real(number, name, infinite=infinite)


def validate_integer(value: object, name: str, *, minimum: int = 1) -> int:
    """Return `value` as an int that is at least `minimum`. Booleans are rejected."""
    number = _as_int(value, name)
    if number < minimum:
        raise ValueError(f"{name}={number}: it must be at least {minimum}")
    return number


def validate_mode(mode: object, order: int, name: str = "mode") -> int:
    """Return `mode` as an int from 0 to ``order - 1``. A negative mode counts from the end."""
    number = _as_int(mode, name)
    if not -order <= number < order:
        raise ValueError(f"{name}={number} is out of range: the modes are 0 to {order - 1}")
    return number % order


def validate_choice(value: object, name: str, options: Collection[str]) -> str:
    """Return `value`, which must be one of the strings `options`."""
    if not isinstance(value, str) or value not in options:
        error = ValueError if isinstance(value, str) else TypeError
        raise error(f"{name}={value!r}: it must be one of {', '.join(map(repr, options))}")
    return value


def validate_mode_lengths(shape: object, name: str = "shape") -> tuple[int, ...]:
    """Return `shape` as a tuple of at least 2 positive ints. Their product is not limited."""
    if not isinstance(shape, (tuple, Collection)):
        raise TypeError(f"{name}={shape!r}: it must be a sequence of lengths")
    lengths = tuple(shape)
    if set(map(type, lengths)) != {int} or min(lengths) < 1:
        lengths = tuple(
            validate_integer(length, f"{name}[{k}]") for k, length in enumerate(lengths)
        )
    if len(lengths) < 2:
        raise ValueError(f"{name}={lengths}: a tensor needs at least 2 modes")
    return lengths


def validate_shape(shape: object, name: str = "shape") -> tuple[int, ...]:
    """Return `shape` as `validate_mode_lengths` does, if its product is at most `MAX_INDEX`."""
    lengths = validate_mode_lengths(shape, name)
    if (entry_count := math.prod(lengths)) > MAX_INDEX:
        raise ValueError(
            f"{name}={lengths} has {entry_count:.3g} entries; this call requires fewer than 2^63"
        )
    return lengths


def validate_ranks(
    ranks: int | Iterable[int], shape: tuple[int, ...], name: str, minimum: int = 1
) -> tuple[int, ...]:
    """Return a rank for each mode, from `minimum` to its length. A scalar applies to all modes."""
    ranks = unwrap_scalar(ranks, name)
    given_ranks = tuple(ranks) if isinstance(ranks, Iterable) else (ranks,) * len(shape)
    if len(given_ranks) != len(shape):
        raise ValueError(f"{name}={given_ranks} needs one entry for each mode of shape {shape}")
    valid_ranks = []
    for k, (given_rank, length) in enumerate(zip(given_ranks, shape, strict=True)):
        if (rank := validate_integer(given_rank, f"{name}[{k}]", minimum=minimum)) > length:
            raise ValueError(f"{name}[{k}]={rank} is too large: the largest possible is {length}")
        valid_ranks.append(rank)
    return tuple(valid_ranks)


def validate_thread_count(n_threads: object) -> int:
    """Return the thread count for the core, in which 0 stands for ``n_threads=None``."""
    return 0 if n_threads is None else validate_integer(n_threads, "n_threads")
