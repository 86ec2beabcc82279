"""NumPy baselines for regression and for completion with correlated total variation."""

import itertools

import numpy as np
import schatten as st
from scipy import fft


def iterate_fista(matrix, targets, norm, lam, shape, lipschitz_constant):
    """Yield the iterates of FISTA with `Prox`, each with its objective at no extra product."""
    prox, step = st.Prox(norm, shape, tol=1e-6), 1 / lipschitz_constant
    weights = extrapolated = np.zeros(shape)
    image = extrapolated_image = np.zeros_like(targets)
    momentum = 1.0
    while True:
        gradient = ((extrapolated_image - targets) @ matrix).reshape(shape)
        prox_input = extrapolated - step * gradient
        previous, weights = weights, prox(prox_input, step * lam)
        previous_image, image = image, matrix @ weights.ravel()
        penalty = (prox.solution.objective - np.sum((weights - prox_input) ** 2) / 2) / step
        yield weights, np.sum((image - targets) ** 2) / 2 + penalty
        previous_momentum, momentum = momentum, (1 + np.sqrt(1 + 4 * momentum**2)) / 2
        factor = (previous_momentum - 1) / momentum
        extrapolated = weights + factor * (weights - previous)
        extrapolated_image = image + factor * (image - previous_image)


def count_fista_iterations(objective, *arguments, max_iter=5000):
    """Run `iterate_fista` until it reaches `objective`, and return the number of iterations."""
    for count, (_, value) in enumerate(itertools.islice(iterate_fista(*arguments), max_iter), 1):
        if value <= objective:
            return count
    raise RuntimeError(f"FISTA did not reach the objective {objective} in max_iter={max_iter}")


def threshold_tubal(x, threshold):
    """Threshold the singular values of the frontal slices of the DCT of `x` along mode 2."""
    slices = np.ascontiguousarray(fft.dct(x, axis=2, norm="ortho").transpose(2, 0, 1))
    squared_values, vectors = np.linalg.eigh(slices @ slices.mT)
    gains = 1 - threshold / np.sqrt(np.maximum(squared_values, threshold**2))
    thresholded = (vectors * gains[:, None]) @ vectors.mT @ slices
    return fft.idct(thresholded.transpose(1, 2, 0), axis=2, norm="ortho")


def complete_tctv(data, modes, initial_penalty=1e-2, growth=1.15, iteration_count=70):
    """Complete `data` by t-CTV: ADMM with periodic differences and a growing penalty parameter.

    Mode 0 must not be longer than mode 1.
    """
    observed_mask = ~np.isnan(data)
    x = np.where(observed_mask, data, np.nanmean(data))
    grids = np.ix_(*map(fft.fftfreq, data.shape[:2]), fft.rfftfreq(data.shape[2]))
    eigenvalues = 1 + sum(2 - 2 * np.cos(2 * np.pi * grids[mode]) for mode in modes)
    data_dual, duals = np.zeros_like(x), np.zeros((len(modes), *x.shape))
    for penalty in initial_penalty * growth ** np.arange(iteration_count):
        fitted = np.where(observed_mask, data, x - data_dual)
        right_side, proxes = fitted + data_dual, []
        for mode, dual in zip(modes, duals, strict=True):
            difference = np.roll(x, -1, mode) - x
            proxes.append(threshold_tubal(difference + dual, 1 / (len(modes) * penalty)))
            target = proxes[-1] - dual
            right_side += np.roll(target, 1, mode) - target
        x = fft.irfftn(fft.rfftn(right_side) / eigenvalues, x.shape)
        data_dual = (data_dual + fitted - x) / growth
        for mode, dual, prox in zip(modes, duals, proxes, strict=True):
            dual[...] = (dual + np.roll(x, -1, mode) - x - prox) / growth
    return np.where(observed_mask, data, x)
