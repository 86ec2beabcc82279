"""Signals on ordered modes, and simple interpolators to compare with."""

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve


def make_smooth_field(shape, widths, seed=0):
    """Return Gaussian-filtered white noise of unit variance, with sloping borders."""
    margins = np.ceil(np.multiply(widths, 3)).astype(int) * np.ones(len(shape), int)
    noise = np.random.default_rng(seed).standard_normal(shape + 2 * margins)
    field = ndimage.gaussian_filter(noise, widths)[
        *map(slice, margins, margins + shape, strict=True)
    ]
    return field / field.std()


def make_photo(length, seed=0):
    """Return overlapping discs of many sizes and correlated colours, as (row, column, channel)."""
    rng, (rows, columns) = np.random.default_rng(seed), np.indices((length, length))
    image = np.zeros((length, length, 3))
    for radius in length / np.sqrt(np.arange(1, 300)) / 1.5:
        row, column = length * rng.random(2)
        image[np.hypot(rows - row, columns - column) < radius] = rng.random() + rng.random(3) / 3
    return ndimage.gaussian_filter(image, (0.8, 0.8, 0))


def make_random_walks(shape, seed=0):
    """Return independent random walks along mode 1."""
    return np.random.default_rng(seed).standard_normal(shape).cumsum(1)


def interpolate_linearly(data, mode, times=None):
    times = np.arange(data.shape[mode]) if times is None else times
    return np.apply_along_axis(
        lambda fibre: np.interp(times, times[~np.isnan(fibre)], fibre[~np.isnan(fibre)]), mode, data
    )


def interpolate_bilinearly(image):
    """Return weighted means over the 3 x 3 neighbourhoods in each channel."""
    kernel = np.outer([1.0, 2, 1], [1, 2, 1])[..., None]
    sums, weights = (
        ndimage.convolve(a, kernel) for a in (np.nan_to_num(image), 1.0 - np.isnan(image))
    )
    return sums / weights


def interpolate_biharmonically(image):
    """Return the image of least squared Laplacian, by a direct solve. Whole pixels are missing."""
    differences = [sparse.csr_array(np.diff(np.eye(n), axis=0)) for n in image.shape[:2]]
    laplacian = sparse.kronsum(*(matrix.T @ matrix for matrix in differences[::-1]))
    pixels = np.nan_to_num(image).reshape(laplacian.shape[0], -1)
    missing = np.flatnonzero(np.isnan(image).reshape(pixels.shape)[:, 0])
    rows = (laplacian @ laplacian).tocsr()[missing]
    pixels[missing] = spsolve(rows[:, missing], -rows @ pixels).reshape(len(missing), -1)
    return pixels.reshape(image.shape)
