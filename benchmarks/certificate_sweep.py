"""Counts false `converged` flags on tiny problems with operators, tubal norms or complex data.

The tests' verifier recomputes both objective bounds in NumPy for each solve that converges.

Usage: python -m benchmarks.certificate_sweep [--tiny] [--count 2000] [--first 0]
"""

import sys

import numpy as np

from .measurement import PROJECT_DIRECTORY, create_parser

TINY_COUNT = 10


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--count", type=int, default=2000, help="the number of problems")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    sys.path.insert(0, str(PROJECT_DIRECTORY / "tests"))
    from support.certificate_sweep import verify_seeded_problem

    count = TINY_COUNT if options.tiny else options.count
    false_seeds, unconverged_seeds, iteration_counts = [], [], []
    for seed in range(options.first, options.first + count):
        try:
            solution = verify_seeded_problem(seed)
        except AssertionError:
            false_seeds.append(seed)
            continue
        iteration_counts.append(solution.n_iter)
        if not solution.converged:
            unconverged_seeds.append(seed)
    median, upper_decile = np.percentile(iteration_counts, [50, 90])
    print(f"{count} problems; iterations: median {median:.0f}, 90th percentile {upper_decile:.0f}")
    print(f"not converged: {len(unconverged_seeds)}, seeds {unconverged_seeds}")
    print(f"falsely converged: {len(false_seeds)}, seeds {false_seeds}")
    return 1 if false_seeds else 0


if __name__ == "__main__":
    sys.exit(main())
