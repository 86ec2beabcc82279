"""Plots the observed fraction that each norm needs to recover a tensor of rank (7, 8, 9)."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import schatten as st

MAX_RECOVERY_ERROR = 1e-2  # Relative error on the missing entries that counts as exact recovery.


def compute_imputation_error(norm: str, fraction: float, seed: int) -> float:
    truth = st.datasets.random_tucker((50, 50, 20), (7, 8, 9), seed=seed)
    data = st.datasets.hide(truth, 1 - fraction, seed=seed)
    difference = st.solve(data, norm, 0).tensor - truth
    return float(np.linalg.norm(difference) / np.linalg.norm(truth[np.isnan(data)]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "output_directory", type=Path, help="where to write completion-thresholds.png"
    )
    parser.add_argument("--repeats", type=int, default=10)
    arguments = parser.parse_args()

    fractions = np.linspace(0.05, 0.95, 19)
    figure, axis = plt.subplots(figsize=(6, 4), layout="constrained")
    for norm, color in [("overlapped", "C0"), ("latent", "C3")]:
        errors = np.array(
            [
                np.median(
                    [compute_imputation_error(norm, f, seed) for seed in range(arguments.repeats)]
                )
                for f in fractions
            ]
        )
        threshold = fractions[errors < MAX_RECOVERY_ERROR].min()
        print(f"{norm}: recovered from {threshold:.0%} of the entries")
        axis.semilogy(fractions, errors, "o-", color=color, label=norm)
    axis.set(xlabel="fraction observed", ylabel="median error on the missing entries")
    axis.legend()
    arguments.output_directory.mkdir(parents=True, exist_ok=True)
    figure.savefig(arguments.output_directory / "completion-thresholds.png", dpi=90)
