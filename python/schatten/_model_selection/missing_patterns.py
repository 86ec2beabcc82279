"""The connected pieces of a mask, and a holdout that has the same geometry."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from .._validation.arrays import Array
from .slices import sum_slices


@dataclass(frozen=True)
class HoldoutOptions:
    """How many entries are held out, and how a mask is divided into pieces."""

    fraction: float = 0.1
    """Of the observed entries. More would make the validated fit unlike the final one."""
    max_fraction: float = 0.2
    """Of the observed entries, for one piece, or to reach `min_count`."""
    min_remaining_fraction: float = 0.6
    """Of the observed count of a mode's sparsest slice, which every slice keeps. A slice that is
    far sparser than any real one has errors that dominate the holdout, and spoils the fits."""
    min_count: int = 60
    max_draw_count: int = 12
    """Draws of copies, which continue until half of the intended entries are held out."""
    sufficient_count: int = 3000
    """Independent errors that rank candidates to about 1%. No more than 10 times this are drawn."""
    max_errors_per_piece: int = 4
    """The number of independent errors that one connected piece is taken to hold at most."""
    min_correlation: float = 0.15
    """Between neighbours in the mask, for a mode along which missing entries form pieces."""
    size_class_ratio: float = 12
    """Pieces whose sizes differ by this factor have other errors, and suit other candidates."""
    min_class_fraction: float = 0.1
    """Of the missing entries. A smaller size class joins the next one."""


_OPTIONS = HoldoutOptions()


@dataclass(frozen=True)
class Pieces:
    """Entries of a tensor, divided into connected pieces. Each array has one item per entry."""

    indices: Array
    """Flat indices in C order."""
    labels: Array
    """The entry's piece."""
    sizes: Array
    """The entry count of that piece or, in a holdout, of the piece that it is a copy of."""
    size_classes: Array
    """Consecutive numbers from 0, shared by pieces of similar size."""

    @staticmethod
    def concatenate(parts: Iterable[Pieces]) -> Pieces:
        return Pieces(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))

    def count_independent_errors(self) -> int:
        """Return the effective sample size, given that errors within a piece are dependent."""
        sizes = np.unique(self.labels, return_counts=True)[1]
        return int(np.minimum(sizes, _OPTIONS.max_errors_per_piece).sum())

    def select(self, selection: Array | slice) -> Pieces:
        """Return the entries that `selection` indexes."""
        return Pieces(*(array[selection] for array in vars(self).values()))


def _count_adjacent_pairs(mask: Array, mode: int) -> int:
    moved = np.moveaxis(mask, mode, 0)
    return int(np.count_nonzero(moved[1:] & moved[:-1]))


def find_correlated_modes(mask: Array, entry_count: int) -> list[int]:
    """Return the modes along which neighbours in `mask` are both True more often than by chance."""
    count = int(np.count_nonzero(mask))
    rate, modes = count / entry_count, []
    for mode, length in enumerate(mask.shape):
        trial_count = count * (1 - 1 / length)
        excess = _count_adjacent_pairs(mask, mode) - trial_count * rate
        standard_error = math.sqrt(trial_count * rate * (1 - rate))
        if excess > max(_OPTIONS.min_correlation * trial_count * (1 - rate), 4 * standard_error):
            modes.append(mode)
    return modes


def is_interleaved(mask: Array, mode: int) -> bool:
    """Return whether the rarer value of `mask` avoids itself along `mode`, as in periodic sampling.

    The missing entries are then nearer to observed ones than any held-out entry can be.
    """
    mask = mask if 2 * np.count_nonzero(mask) < mask.size else ~mask
    chance_count = np.count_nonzero(mask) ** 2 / mask.size * (1 - 1 / mask.shape[mode])
    return bool(2 * _count_adjacent_pairs(mask, mode) < chance_count - 3 * math.sqrt(chance_count))


def _cut_large_pieces(indices: Array, labels: Array, shape: tuple[int, ...], limit: float) -> Array:
    """Return `labels` with each piece of over `limit` entries cut along a grid of cells."""
    if not (is_large := np.bincount(labels)[labels] > limit).any():
        return labels
    mask = np.zeros(shape, bool)
    mask.flat[indices[is_large]] = True
    count = int(is_large.sum())
    run_lengths = [count / (count - _count_adjacent_pairs(mask, k)) for k in range(len(shape))]
    cell = np.minimum(np.multiply(run_lengths, 2), shape)
    while cell.prod() > limit:
        cell[cell.argmax()] /= 2
    cell = np.ceil(cell).astype(int)
    coords = np.unravel_index(indices[is_large], shape)
    keys = labels.astype(np.int64) * mask.size
    keys[is_large] += np.ravel_multi_index(
        [c // n for c, n in zip(coords, cell, strict=True)], shape
    )
    return np.unique(keys, return_inverse=True)[1]


def _classify_sizes(sizes: Array) -> Array:
    classes = (np.log(sizes / sizes.min()) / math.log(_OPTIONS.size_class_ratio)).astype(np.int8)
    fractions = np.bincount(classes) / len(sizes)
    is_kept = (fractions >= _OPTIONS.min_class_fraction) | (fractions == fractions.max())
    merged = np.minimum(is_kept.cumsum() - is_kept, is_kept.sum() - 1).astype(np.int8)
    return np.asarray(merged[classes])


def label_pieces(mask: Array, modes: Sequence[int]) -> Array:
    """Return, for each True entry of `mask`, the number of its component along `modes`."""
    from scipy import ndimage

    for mode in modes:  # one slice without a True entry separates the pieces as well as many
        is_kept = sum_slices(mask, mode, bool)
        mask = mask.compress(is_kept | np.roll(is_kept, 1), mode)
    # ndimage's structuring element has 3^order entries, so the other modes are merged into one.
    moved = np.moveaxis(mask, modes, range(-len(modes), 0))
    stack = moved.reshape(-1, *moved.shape[-len(modes) :])
    neighbours = ndimage.generate_binary_structure(stack.ndim, 1)
    neighbours[[0, 2]] = False
    labels = ndimage.label(stack, neighbours)[0].reshape(moved.shape)
    return np.asarray(np.moveaxis(labels, range(-len(modes), 0), modes)[mask] - 1)


def find_pieces(missing_mask: Array, observed_count: int) -> Pieces:
    """Return the True entries of `missing_mask`, connected along the modes where they cluster.

    Entries that are missing independently are pieces of size 1, even where they touch.
    """
    indices = np.flatnonzero(missing_mask)
    entry_count = len(indices) + observed_count
    if not len(indices) or not (modes := find_correlated_modes(missing_mask, entry_count)):
        return make_single_pieces(indices)
    labels = label_pieces(missing_mask, modes)
    limit = max(_OPTIONS.max_fraction * observed_count, 1)
    labels = _cut_large_pieces(indices, labels, missing_mask.shape, limit)
    sizes = np.bincount(labels).astype(np.float32)[labels]
    return Pieces(indices, labels, sizes, _classify_sizes(sizes))


def make_single_pieces(indices: Array, size_class: int = 0) -> Pieces:
    """Return the entries at the flat `indices`, each as a piece of its own."""
    sizes, classes = (
        np.broadcast_to(value, len(indices)) for value in (np.float32(1), np.int8(size_class))
    )
    return Pieces(indices, indices, sizes, classes)


def _copy_pieces(
    pieces: Pieces,
    count: float,
    shape: tuple[int, ...],
    fixed_mode: int | None,
    rng: np.random.Generator,
) -> Pieces:
    """Return about `count` entries: randomly chosen `pieces`, each moved to a random position."""
    if pieces.sizes.max() == 1:
        chosen = rng.integers(len(pieces.indices), size=math.ceil(count))
        lengths, entries = np.ones(len(chosen), int), chosen
    else:
        order = np.argsort(pieces.labels, kind="stable")
        starts = np.flatnonzero(np.diff(pieces.labels[order], prepend=-1))
        all_lengths = np.diff(starts, append=len(order))
        # Systematic sampling in order of size gives large and small pieces their proportions.
        copy_count = max(round(count / all_lengths.mean()), 1)
        positions = (np.arange(copy_count) + rng.random()) * len(starts) / copy_count
        chosen = np.lexsort((rng.random(len(starts)), all_lengths))[positions.astype(int)]
        lengths = all_lengths[chosen]
        offsets = starts[chosen] - (lengths.cumsum() - lengths)
        entries = order[np.arange(lengths.sum()) + offsets.repeat(lengths)]
    copies, first_entries = pieces.select(entries), lengths.cumsum() - lengths
    coords = np.array(np.unravel_index(copies.indices, shape))
    low, high = (f.reduceat(coords, first_entries, 1) for f in (np.minimum, np.maximum))
    mode_lengths = np.array(shape)[:, None]
    shifts = rng.integers(-low, mode_lengths - high)
    # A piece that covers most of a mode stays on the same slices, whose relatives it hides too.
    is_fixed = 2 * (high - low + 1) > mode_lengths
    is_fixed &= ~is_fixed.all(0)
    if fixed_mode is not None:
        is_fixed[fixed_mode] = True
    coords += np.where(is_fixed, 0, shifts).repeat(lengths, 1)
    indices = np.ravel_multi_index(tuple(coords), shape)
    return Pieces(
        indices, indices[first_entries].repeat(lengths), copies.sizes, copies.size_classes
    )


def draw_holdout(
    observed_mask: Array, missing: Pieces, fixed_mode: int | None, rng: np.random.Generator
) -> Pieces:
    """Return observed entries to hold out, under shifted copies of the `missing` pieces.

    No piece moves along `fixed_mode`, and every slice keeps an observed entry.
    """
    options, observed_count = _OPTIONS, int(np.count_nonzero(observed_mask))
    typical_size = float(missing.sizes.mean())
    count = min(
        max(options.fraction * observed_count, options.min_count),
        options.max_fraction * observed_count,
        max(2 * len(missing.indices), options.sufficient_count),
        max(10 * options.sufficient_count, 300 * typical_size),
    )
    holdout = missing.select(np.s_[:0])
    # If most entries are missing, a copy of a large piece may cover no observed entry, or too many.
    for _ in range(options.max_draw_count):
        copies = _draw_copies(observed_mask, missing, count - len(holdout.indices), fixed_mode, rng)
        copies = Pieces.concatenate([copies, holdout])
        # Where copies overlap, the entry belongs to the earlier draw, or else to the largest piece.
        copies = copies.select(np.flatnonzero(observed_mask.take(copies.indices))[::-1])
        holdout = copies.select(np.unique(copies.indices, return_index=True)[1])
        holdout = _limit_holdout(holdout, observed_mask, fixed_mode, rng)
        if 2 * len(holdout.indices) >= count:
            break
    return holdout


def _draw_copies(
    observed_mask: Array,
    missing: Pieces,
    count: float,
    fixed_mode: int | None,
    rng: np.random.Generator,
) -> Pieces:
    """Return copies of the `missing` pieces that cover about `count` observed entries."""
    parts, observed_count = [], int(np.count_nonzero(observed_mask))
    for size_class in range(missing.size_classes.max() + 1):
        pieces = missing.select(missing.size_classes == size_class)
        fraction = math.sqrt(len(pieces.indices) / len(missing.indices))
        copied_count = count * fraction * observed_mask.size / observed_count
        parts.append(_copy_pieces(pieces, copied_count, observed_mask.shape, fixed_mode, rng))
    return Pieces.concatenate(parts)


def _limit_holdout(
    holdout: Pieces, observed_mask: Array, fixed_mode: int | None, rng: np.random.Generator
) -> Pieces:
    """Drop pieces from variables that lose too many entries, and entries that a slice needs."""
    shape = observed_mask.shape
    for mode in sorted(range(len(shape)), key=lambda k: k != fixed_mode):
        observed_counts = sum_slices(observed_mask, mode, int)
        coords = np.unravel_index(holdout.indices, shape)[mode]
        if mode == fixed_mode:
            fractions = np.bincount(coords, minlength=shape[mode])[coords] / observed_counts[coords]
            pieces = np.unique(holdout.labels, return_inverse=True)[1]
            is_kept = rng.random(len(pieces))[pieces] * fractions <= _OPTIONS.max_fraction
            holdout, coords = holdout.select(is_kept), coords[is_kept]
        remaining_counts = observed_counts - np.bincount(coords, minlength=shape[mode])
        min_count = _OPTIONS.min_remaining_fraction * observed_counts[observed_counts > 0].min()
        holdout = holdout.select(remaining_counts[coords] >= min_count)
    return holdout
