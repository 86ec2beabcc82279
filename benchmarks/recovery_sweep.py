"""The accuracy and calibration of the recovery calls, with their defaults, on seeded problems.

Usage: python -m benchmarks.recovery_sweep [--count 500] [--first 0] [--only TEXT ...] [--verbose]
"""

import argparse
import time
from dataclasses import dataclass

import numpy as np
import schatten as st

from .measurement import compute_rms
from .recovery_problems import list_baselines, make_problem

MAX_ERROR_RATIO = 1.5
COVERAGE_RANGE = (0.88, 0.99)


@dataclass
class Score:
    error_ratio: float
    """The RMSE against the signal, over that of the baseline that turns out best."""
    seconds: float
    summary: str
    expected_ratio: float | None = None
    """`expected_error` over the RMSE of the supported imputed entries."""
    coverage: float | None = None

    @property
    def is_calibrated(self):
        return (
            1 / MAX_ERROR_RATIO <= self.expected_ratio <= MAX_ERROR_RATIO
            and COVERAGE_RANGE[0] <= self.coverage <= COVERAGE_RANGE[1]
        )


def score_problem(problem, **options):
    start = time.perf_counter()
    estimate = getattr(st, problem.call)(problem.data, **options)
    seconds = time.perf_counter() - start

    def compute_error(tensor):
        return compute_rms(((tensor - problem.signal) / problem.units)[problem.scored_mask])

    baseline = min(
        compute_error(fit * problem.units) for fit in list_baselines(problem.data / problem.units)
    )
    score = Score(compute_error(estimate.tensor) / baseline, seconds, estimate.summary)
    if problem.call == "complete":
        supported_mask = problem.scored_mask & ~estimate.unsupported
        supported_mask = supported_mask if supported_mask.any() else problem.scored_mask
        expected = estimate.expected_error
        if np.ndim(expected):  # one for each variable: compare in common units
            expected, errors = (
                estimate.entry_errors() / problem.units,
                (estimate.tensor - problem.noisy) / problem.units,
            )
            expected = compute_rms(expected[supported_mask])
        else:
            errors = estimate.tensor - problem.noisy
        lower, upper = estimate.interval(0.95)
        score.expected_ratio = expected / compute_rms(errors[supported_mask])
        score.coverage = ((lower <= problem.noisy) & (problem.noisy <= upper))[
            supported_mask
        ].mean()
    return score


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument(
        "--only", nargs="*", default=[], help="words that a problem's name must have"
    )
    parser.add_argument("--verbose", action="store_true", help="print every problem, and summaries")
    options, scores = parser.parse_args(), []
    for seed in range(options.first, options.first + options.count):
        problem = make_problem(seed)
        if not all(word in problem.name for word in options.only):
            continue
        scores.append(score := score_problem(problem, n_threads=1))
        is_miscalibrated = score.coverage is not None and not score.is_calibrated
        if options.verbose or score.error_ratio > MAX_ERROR_RATIO or is_miscalibrated:
            line = f"{seed:4} {problem.name:76} {score.error_ratio:5.2f} {score.seconds:5.2f} s"
            if score.coverage is not None:
                line += f" expected {score.expected_ratio:.2f}, coverage {score.coverage:.1%}"
            print(line, f"\n     {score.summary}" * options.verbose, flush=True)
    ratios = np.array([score.error_ratio for score in scores])
    calibrated = [score.is_calibrated for score in scores if score.coverage is not None]
    print(
        f"{len(scores)} problems in {sum(score.seconds for score in scores):.0f} s. Error over the "
        f"best baseline's: geometric mean {np.exp(np.log(ratios).mean()):.3f}, maximum "
        f"{ratios.max():.2f}, {np.sum(ratios > MAX_ERROR_RATIO)} above {MAX_ERROR_RATIO}. "
        f"Calibrated: {sum(calibrated)} of {len(calibrated)}."
    )


if __name__ == "__main__":
    main()
