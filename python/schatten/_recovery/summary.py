"""Sentences of `Estimate.summary` that several recovery calls share."""

import numpy as np

from .._convex.solution import Solution
from .._validation.arrays import Array

UNREFINED_IMPUTATION_NOTE = "The missing entries are imputed from the convex solution."


def format_count(count: int, singular: str, plural: str) -> str:
    """Return `count` followed by the phrase that agrees with it."""
    return f"{count} {singular if count == 1 else plural}"


def describe_offset(offset: float | Array) -> list[str]:
    """Return a sentence on a nonzero scalar `offset`, or no sentence."""
    if np.ndim(offset) > 0 or not offset:
        return []
    return [f"An offset of {offset:.6g} was subtracted."]


def describe_variable_mode(mode: int) -> str:
    """Return a sentence on a mode whose slices were standardized separately."""
    return f"Mode {mode} indexes variables in different units; each was standardized."


def describe_gross_outliers(count: int) -> list[str]:
    """Return a sentence on `count` entries that the fits ignore, or no sentence."""
    entries = format_count(count, "isolated extreme entry was", "isolated extreme entries were")
    return [f"{entries} left out of the fits."] if count else []


def format_summary(notes: list[str], solution: Solution, is_refined: bool) -> str:
    """Join `notes` and a sentence on the convex `solution`."""
    norm_name = type(solution.norm).__name__.lower()
    sentence = (
        f"The convex solution ({norm_name} norm, lam {solution.lam:.3g}) "
        f"has duality gap {solution.gap:.1e}"
    )
    ending = "; that does not certify this estimate." if is_refined else "."
    return " ".join([*notes, sentence + ending])
