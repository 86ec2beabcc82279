"""Seeded recovery problems that cross signals, noise, masks and nuisances, and simple baselines."""

import functools
import itertools
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from tensorly import datasets

SHAPES = [(40, 30, 20), (24, 150, 6), (64, 60, 3), (160, 120), (14, 12, 30, 6), (8, 600, 4)]


def make_low_rank_signal(shape, rng):
    ranks = [rng.integers(2, min(n, 6) + 1) for n in shape]
    signal = rng.standard_normal(ranks)
    for k, n in enumerate(shape):
        signal = multiply_mode(signal, rng.standard_normal((n, ranks[k])), k)
    return signal


def make_smooth_signal(shape, rng):
    widths = np.array([rng.uniform(1, 2) * (n >= 20) for n in shape])
    fields = [ndimage.gaussian_filter(rng.standard_normal(shape), w * widths) for w in (0.7, 2, 5)]
    return sum(w * field / field.std() for w, field in zip((0.2, 0.6, 1), fields, strict=True))


def make_periodic_signal(shape, rng):
    mode = int(np.argmax(shape))
    phases = 2 * np.pi * np.arange(shape[mode]) / rng.integers(7, 25)
    waves = np.column_stack([f(h * phases) / h for h in (1, 2, 3) for f in (np.sin, np.cos)])
    waves = np.column_stack([waves, 0.1 * rng.standard_normal((shape[mode], 2)).cumsum(0)])
    return multiply_mode(rng.standard_normal((*shape[:mode], 8, *shape[mode + 1 :])), waves, mode)


@functools.cache
def load_real_tensors():
    loaders = datasets.load_indian_pines, datasets.load_kinetic, datasets.load_covid19_serology
    return [np.nan_to_num(np.asarray(load().tensor, float)) for load in loaders]


def make_real_signal(_, rng):
    """Return a crop of a hyperspectral cube, a fluorescence experiment or a serology study."""
    index = rng.integers(3)
    tensor, shape = (
        load_real_tensors()[index],
        [(32, 32, 24), (12, 12, 10, 20), (300, 6, 11)][index],
    )
    starts = rng.integers(np.subtract(tensor.shape, shape) + 1)
    return tensor[tuple(slice(s, s + n) for s, n in zip(starts, shape, strict=True))]


SIGNALS = {
    "low-rank": make_low_rank_signal,
    "smooth": make_smooth_signal,
    "periodic": make_periodic_signal,
    "real": make_real_signal,
}
NOISES = ("white", "poisson", "multiplicative", "correlated", "heavy-tailed")
MASKS = ("entries", "fibres", "blocks", "periodic", "clouds")
NUISANCES = ("none", "padding", "duplicates", "spikes", "mixed-units")
CALLS = ("complete", "denoise", "complete", "robust_pca", "complete")


def add_noise(signal, kind, rng):
    """Return the expected value of the data, and the data. `signal` has unit variance."""
    level, noise = rng.choice([0.05, 0.15, 0.4]), rng.standard_normal(signal.shape)
    if kind in ("poisson", "multiplicative"):
        signal = np.maximum(signal - np.quantile(signal, 0.01), 0) + 0.05
    match kind:
        case "poisson":
            signal = signal / (level**2 * 2)
            return signal, rng.poisson(signal).astype(float)
        case "multiplicative":
            noise *= signal / signal.mean()
        case "correlated":
            noise = ndimage.gaussian_filter1d(noise, 0.8, int(np.argmax(signal.shape)))
            noise /= noise.std()
        case "heavy-tailed":
            noise = rng.standard_t(4, signal.shape) / np.sqrt(2)
    return signal, signal + level * noise


def make_missing_mask(shape, kind, rate, rng):
    long_mode, scores = int(np.argmax(shape)), rng.random(shape)
    match kind:
        case "fibres":
            scores = np.broadcast_to(scores.take([0], int(np.argmin(shape))), shape)
        case "blocks":
            lengths = [
                8 if k == long_mode else rng.choice([1, 1 + n // 12]) for k, n in enumerate(shape)
            ]
            scores = scores[
                np.ix_(*(np.arange(n) // m for n, m in zip(shape, lengths, strict=True)))
            ]
        case "periodic":  # each fibre is sampled, or interrupted, at a fixed period
            period = round(1 / min(rate, 1 - rate))
            phases = np.indices(shape)[long_mode] + (period * scores.take([0], long_mode)).astype(
                int
            )
            return (phases % period == 0) == (rate <= 0.5)
        case "clouds":
            widths = [2 * (k in np.argsort(shape)[-2:]) for k in range(len(shape))]
            scores = ndimage.gaussian_filter(scores, widths, mode="wrap")
    return scores < np.quantile(scores, rate)


@dataclass
class Problem:
    """`data` is the argument of `call`. The other arrays have its shape."""

    name: str
    call: str
    data: np.ndarray
    signal: np.ndarray
    noisy: np.ndarray
    """The data without outliers and missing entries, which the error estimates refer to."""
    units: np.ndarray
    """Errors are divided by these."""
    scored_mask: np.ndarray


def make_problem(seed):
    rng = np.random.default_rng(seed)
    call, signal_kind = CALLS[seed % len(CALLS)], rng.choice(list(SIGNALS))
    noise, mask, nuisance = (rng.choice(kinds) for kinds in (NOISES, MASKS, NUISANCES))
    signal = SIGNALS[signal_kind](SHAPES[rng.integers(len(SHAPES))], rng)
    signal, noisy = add_noise((signal - signal.mean()) / signal.std(), noise, rng)
    shape, data = signal.shape, noisy.copy()
    if (call, noise) == ("complete", "correlated"):  # the noise of a missing entry is predictable
        signal = noisy
    rate = rng.choice([0.05, 0.2, 0.5, 0.8, 0.95] if call == "complete" else [0, 0, 0.2])
    outlier_rate = 0.03 * (call == "robust_pca") + 0.0005 * (nuisance == "spikes")
    heights = rng.choice([-1, 1], shape) * rng.uniform(1, 3, shape) * signal.std()
    data += (rng.random(shape) < outlier_rate) * heights * (50 if nuisance == "spikes" else 3)
    if rate:
        data[make_missing_mask(shape, mask, rate, rng)] = np.nan
    arrays = [data, signal, noisy, np.ones(shape), np.isnan(data) | (call != "complete")]
    if nuisance == "padding":
        arrays = [
            np.pad(a, [(3 * (n > 10),) * 2 for n in shape], constant_values=a is arrays[3])
            for a in arrays
        ]
    elif nuisance == "duplicates":
        indices = np.sort(np.r_[: shape[0], rng.integers(shape[0], size=shape[0] // 3)])
        arrays = [array[indices] for array in arrays]
    elif nuisance == "mixed-units":
        mode = int(np.argmin(shape))
        units = np.moveaxis(
            10 ** rng.uniform(-2, 3, (shape[mode],) + (1,) * (len(shape) - 1)), 0, mode
        )
        arrays[:4] = [array * units for array in arrays[:4]]
    pattern = f"{mask} {rate:.0%}" if rate else "whole"
    name = f"{call} {signal_kind} {shape} {noise} {pattern} {nuisance}"
    return Problem(name, call, *arrays)


def multiply_mode(tensor, matrix, mode):
    return np.moveaxis(np.tensordot(matrix, tensor, (1, mode)), 0, mode)


def fit_slice_means(data):
    observed_mask = ~np.isnan(data)
    fit = np.full(data.shape, np.nanmean(data))
    for k in [*range(data.ndim)] * 2:
        axes = tuple(j for j in range(data.ndim) if j != k)
        counts = np.maximum(observed_mask.sum(axes, keepdims=True), 1)
        fit += np.nansum(data - fit, axes, keepdims=True) / counts
    return fit


def interpolate_fibre(fibre):
    indices = np.flatnonzero(~np.isnan(fibre))
    return np.interp(np.arange(len(fibre)), indices, fibre[indices]) if len(indices) else fibre


def list_baselines(data):
    """Yield slice means, linear interpolation along each mode, and HOSVDs at a grid of ranks."""
    yield (means := fit_slice_means(data))
    for k in range(data.ndim):
        lines = np.apply_along_axis(interpolate_fibre, k, data) if np.isnan(data).any() else data
        yield np.where(np.isnan(lines), means, lines)
    imputed = np.where(np.isnan(data), means, data)
    unfoldings = (np.moveaxis(imputed, k, 0).reshape(n, -1) for k, n in enumerate(data.shape))
    bases = [np.linalg.svd(unfolding, full_matrices=False)[0] for unfolding in unfoldings]
    for rank, is_long_mode_only in itertools.product((1, 2, 3, 4, 6, 8, 12, 20, 32), (False, True)):
        fit = imputed
        for k in [np.argmax(data.shape)] if is_long_mode_only else range(data.ndim):
            fit = multiply_mode(multiply_mode(fit, bases[k][:, :rank].T, k), bases[k][:, :rank], k)
        yield fit
