"""Reproduces Figures 2 and 3 of Tomioka and Suzuki's paper on structured Schatten norms."""

import argparse
import math
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import schatten as st
from numpy.typing import NDArray
from schatten.datasets import add_noise, random_tucker

type Array = NDArray[np.float64]
type Shape = tuple[int, int, int]

SIGMA = 0.1
SMALL_SHAPE, LARGE_SHAPE = (50, 50, 20), (80, 80, 40)
LAM_GRID = np.geomspace(100, 0.1, 20)
FIXED_LAMS = {"overlapped": 0.89, "latent": 3.79}
LAMS = {"overlapped": np.array([3.79, 0.89, 0.43]), "latent": np.array([11.29, 3.79, 0.89])}
LAM_SCALE = {SMALL_SHAPE: 1, LARGE_SHAPE: 1.44}
COLORS = {"overlapped": "C0", "latent": "C3", SMALL_SHAPE: "C0", LARGE_SHAPE: "C3"}


def compute_path_errors(truth: Array, norm: str, lams: Array, seed: int) -> list[float]:
    """Return the Frobenius errors along a path of decreasing lams."""
    data = add_noise(truth, SIGMA, seed=seed)
    return [float(np.linalg.norm(s.tensor - truth)) for s in st.path(data, norm, lams)]


def plot_figure_2(repeats: int) -> plt.Figure:
    ranks = np.arange(5, 51, 5)
    figure, (rank_axis, lam_axis) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    for norm, fixed_lam in FIXED_LAMS.items():
        # The paper's two values are points of its grid, rounded.
        lams = np.where(np.isclose(LAM_GRID, fixed_lam, rtol=0.01), fixed_lam, LAM_GRID)
        errors = np.mean(
            [
                [
                    compute_path_errors(
                        random_tucker(SMALL_SHAPE, (r, r, 3), seed=seed), norm, lams, seed
                    )
                    for r in ranks
                ]
                for seed in range(repeats)
            ],
            axis=0,
        )
        errors_by_rank, errors_by_lam = errors[:, lams == fixed_lam][:, 0], errors[ranks == 40][0]
        error = errors_by_rank[ranks == 40][0]
        print(f"Figure 2, {norm}: error {error:.2f} at rank 40, lam {fixed_lam}")
        rank_axis.plot(
            ranks, errors_by_rank, "o-", color=COLORS[norm], label=f"{norm}, lam = {fixed_lam}"
        )
        rank_axis.plot(ranks, errors.min(1), "--", color=COLORS[norm], label=f"{norm}, best lam")
        lam_axis.semilogx(lams, errors_by_lam, "o-", color=COLORS[norm], label=norm)
        lam_axis.axvline(fixed_lam, linestyle=":", color=COLORS[norm])
    rank_axis.set(xlabel="r", ylabel="Frobenius error", title="50 x 50 x 20 of rank (r, r, 3)")
    lam_axis.set(xlabel="lam", title="r = 40")
    rank_axis.legend()
    lam_axis.legend()
    return figure


def draw_ranks(shape: Shape, rng: np.random.Generator) -> list[int]:
    while True:
        ranks = [int(rng.integers(1, n + 1)) for n in shape]
        if max(ranks) ** 2 <= math.prod(ranks):
            return ranks


def measure_errors(shape: Shape, ranks: list[int], repeats: int) -> dict[str, tuple[float, Array]]:
    """Return, for each norm, the complexity and the mean squared error at each lam."""
    truths = [random_tucker(shape, ranks, seed=seed) for seed in range(repeats)]
    complexity = {
        "overlapped": st.theory.tr_complexity(shape, ranks),
        "latent": np.mean(
            [st.theory.lr_complexity(shape, st.theory.latent_rank(x)) for x in truths]
        ),
    }
    result = {}
    for norm, lams in LAMS.items():
        errors = [
            compute_path_errors(x, norm, LAM_SCALE[shape] * lams, seed)
            for seed, x in enumerate(truths)
        ]
        result[norm] = complexity[norm], np.mean(np.square(errors), axis=0) / math.prod(shape)
    return result


def plot_figure_3(repeats: int, n_triples: int) -> plt.Figure:
    figure, axes = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
    rng = np.random.default_rng(0)
    for shape in (SMALL_SHAPE, LARGE_SHAPE):
        points = [measure_errors(shape, draw_ranks(shape, rng), repeats) for _ in range(n_triples)]
        x, y = (
            {norm: np.array([point[norm][part] for point in points]) for norm in LAMS}
            for part in (0, 1)
        )
        size, style = " x ".join(map(str, shape)), {"color": COLORS[shape], "fillstyle": "none"}
        for axis, (norm, lams) in zip(axes, LAMS.items(), strict=False):
            for lam, mse, marker in zip(LAM_SCALE[shape] * lams, y[norm].T, "x^o", strict=True):
                axis.plot(x[norm], mse, marker, label=f"{size}, lam = {lam:.2f}", **style)
                r_squared = np.corrcoef(x[norm], mse)[0, 1] ** 2
                print(f"Figure 3, {norm}, {size}, lam {lam:5.2f}: R^2 of a line {r_squared:.2f}")
        mse_ratio = y["overlapped"][:, 1] / y["latent"][:, 1]
        axes[2].plot(x["overlapped"] / x["latent"], mse_ratio, "^", label=size, **style)
    axes[0].set(xlabel="TR complexity", ylabel="mean squared error", title="overlapped")
    axes[1].set(xlabel="LR complexity", title="latent")
    axes[2].set(
        xlabel="TR / LR complexity", ylabel="overlapped / latent MSE", title="at the middle lams"
    )
    axes[2].axhline(1, color="grey", linestyle=":")
    for axis in axes:
        axis.legend(fontsize="small")
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "output_directory", type=Path, help="where to write figure-2.png and figure-3.png"
    )
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--triples", type=int, default=20, help="random ranks for each size")
    arguments = parser.parse_args()
    arguments.output_directory.mkdir(parents=True, exist_ok=True)
    for number, plot_figure in [
        (2, lambda: plot_figure_2(arguments.repeats)),
        (3, lambda: plot_figure_3(arguments.repeats, arguments.triples)),
    ]:
        start = time.perf_counter()
        plot_figure().savefig(arguments.output_directory / f"figure-{number}.png", dpi=90)
        print(f"Figure {number} took {time.perf_counter() - start:.0f} s", flush=True)
