"""Inputs and call builders for `api_cases`. A builder returns a call and its reference."""

import os
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyttb
import schatten as st
import tensorly as tl
from schatten._cli.main import main as run_command
from tensorly import decomposition

from . import reference_methods as reference
from .inputs import compute_noise_lam, make_noisy_tucker

TABLE_KEYS = ["mode_0", "mode_1", "mode_2"]


class Inputs:
    """Inputs of the cases. Each cached property is built on first use, before the timing starts."""

    def __init__(self, shape, dtype, order, directory):
        self.shape, self.rank = shape, min(shape) // 16 + 2
        self.cast = partial(np.asarray, dtype=dtype, order=order)
        self.directory, self.rng = Path(directory), np.random.default_rng(0)
        self.data = self.cast(make_noisy_tucker(shape, self.rank))
        self.threshold = 3 * compute_noise_lam(shape, "overlapped")
        self.factors = [self.draw_normal(length, 2 * self.rank) for length in shape]
        self.weights = self.draw_normal(2 * self.rank)
        self.core = self.draw_normal(*[2 * self.rank] * 3)
        self.cp, self.tucker = (self.weights, self.factors), (self.core, self.factors)

    def draw_normal(self, *shape):
        return self.cast(self.rng.standard_normal(shape))

    incomplete_data = cached_property(lambda self: self.cast(st.datasets.hide(self.data, 0.4)))
    corrupted_data = cached_property(
        lambda self: self.cast(st.datasets.add_outliers(self.data, 0.05, 5))
    )
    pyttb_data = cached_property(lambda self: pyttb.tensor(self.data))
    matrix = cached_property(lambda self: self.cast(tl.unfold(self.data, 1)))
    matrix_pair = cached_property(
        lambda self: [self.draw_normal(self.shape[0], 9), self.draw_normal(*self.shape[1:])]
    )
    khatri_rao_factors = cached_property(
        lambda self: [*self.factors[:2], self.factors[2][: self.shape[2] // 7 + 1]]
    )
    coords = cached_property(
        lambda self: self.rng.integers(self.shape, size=(self.data.size // 10, 3))
    )
    table = cached_property(lambda self: pd.read_csv(self.save_data("csv")))

    def save_data(self, suffix):
        st.save(path := self.directory / f"in.{suffix}", self.data, overwrite=True)
        return path


def compute_target_objective(solution):
    """Return the largest objective whose gap to `solution.lower_bound` is at most 1e-4."""
    return solution.lower_bound / (1 - 1e-4)


def build_solve_calls(data, norm, lam_scale=1, loss="squared"):
    lam = lam_scale * compute_noise_lam(data.shape, norm)
    run_schatten = partial(st.solve, data, norm, lam, loss=loss)
    objective = compute_target_objective(run_schatten())
    return run_schatten, partial(reference.solve_to_objective, data, norm, lam, objective, loss)


def build_path_calls(data, norm):
    lams = (compute_noise_lam(data.shape, norm) * np.geomspace(3, 0.5, 6)).tolist()

    def run_schatten():
        return [compute_target_objective(solution) for solution in st.path(data, norm, lams)]

    return run_schatten, partial(reference.solve_path, data, norm, lams, run_schatten())


def build_prox_calls(data, norm):
    """Alternate between two similar inputs. Both calls warm-start from their last state."""
    lam, tensors = compute_noise_lam(data.shape, norm), [data, data * data.dtype.type(1.01)]
    operator = st.Prox(norm, data.shape)
    target_objectives = [compute_target_objective(st.solve(item, norm, lam)) for item in tensors]
    states = reference.solve_to_objective(tensors[1], norm, lam, target_objectives[1])
    return (
        lambda: [operator(tensor, lam) for tensor in tensors],
        lambda: [
            reference.solve_to_objective(tensor, norm, lam, objective, states=states)
            for tensor, objective in zip(tensors, target_objectives, strict=True)
        ],
    )


def build_command_calls(inputs):
    input_path, output_path = inputs.save_data("npy"), inputs.directory / "out.npy"
    lam = compute_noise_lam(inputs.shape, "latent")
    arguments = [
        "solve",
        str(input_path),
        f"-o{output_path}",
        "--overwrite",
        "--norm=latent",
        f"--lam={lam}",
    ]
    target_objective = compute_target_objective(st.solve(inputs.data, "latent", lam))

    def run_reference():
        states = reference.solve_to_objective(np.load(input_path), "latent", lam, target_objective)
        write_atomically(np.save, output_path, sum(states))

    return partial(run_command, arguments), run_reference


def write_atomically(write, path, *arguments):
    """Write through a temporary file with fsync and rename, as `st.save` does."""
    with (temporary_path := path.with_stem("temporary")).open("wb") as file:
        write(file, *arguments)
        file.flush()
        os.fsync(file.fileno())
    temporary_path.replace(path)


def build_save_calls(inputs, suffix, write, *arguments):
    output_path = inputs.directory / f"out.{suffix}"
    return partial(st.save, output_path, inputs.data, overwrite=True), partial(
        write_atomically, write, output_path, *arguments
    )


def build_load_calls(inputs, suffix, read, **options):
    input_path = inputs.save_data(suffix)
    return lambda: np.max(st.load(input_path, **options)), lambda: np.max(read(input_path))


def pivot_table(table):
    return table.set_index(TABLE_KEYS)["value"].to_xarray()


def build_masked_call(fit, data, ranks, **options):
    return partial(
        fit, np.nan_to_num(data), ranks, mask=(~np.isnan(data)).astype(data.dtype), **options
    )


def build_masked_cp_calls(inputs):
    """Run both methods to convergence on CP data, because their sweeps are not comparable."""
    signal = tl.cp_to_tensor((None, [factor[:, : inputs.rank] for factor in inputs.factors]))
    data = inputs.cast(st.datasets.hide(st.datasets.add_noise(signal, 0.5), 0.4))
    return partial(st.cp, data, inputs.rank), build_masked_call(
        decomposition.parafac, data, inputs.rank
    )
