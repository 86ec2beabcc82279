"""Seeded tiny problems with operators, tubal norms or complex data, and their verification."""

import math
import warnings

import numpy as np
import schatten as st
from support.operator_samples import OPERATOR_KINDS
from support.samples import LOSSES, draw_complex
from verifier import verify_solution


class ProblemSampler:
    """Draws the arguments of one call of `solve` from `seed`."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.shape = tuple(self.choose(range(1, 6)) for _ in range(self.choose([3, 3, 3, 2, 4])))
        self.is_complex = self.choose([False, False, True])
        self.has_operator = self.choose([False, True])
        self.loss = self.choose(["squared", *LOSSES[: 3 if self.is_complex else None]])
        self.is_homogeneous = self.loss not in ("logistic", "poisson")

    def choose(self, options):
        return options[self.rng.integers(len(options))]

    def draw_array(self, shape):
        return (
            draw_complex(self.rng, *shape) if self.is_complex else self.rng.standard_normal(shape)
        )

    def draw_norm(self):
        if (self.has_operator or self.is_complex) and self.choose([False, True]):
            p, q = self.choose([(1, 1)] * 6 + [(1, 2), (1.5, 1), (math.inf, 1)])
            weights = self.choose([None, "scaled", np.exp(self.rng.normal(size=len(self.shape)))])
            return self.choose([st.Overlapped, st.Latent])(p, q, weights)
        rate = self.choose([0, 0.5, 1])
        differences = [k for k, n in enumerate(self.shape) if n > 1 and self.rng.random() < rate]
        modes = self.rng.permutation(len(self.shape))[:2]
        return st.Tubal(self.choose(["dct", "fft"]), modes, differences)

    def draw_operator(self):
        size = math.prod(self.shape)
        matrix = self.draw_array((math.ceil(size * self.choose([0.3, 0.7, 1, 3])), size))
        match self.choose(["dense", "dense", "sparse", "ill-conditioned", "repeated rows"]):
            case "sparse":
                matrix *= self.rng.random(matrix.shape) < 0.2
            case "ill-conditioned":
                matrix = (matrix + 1) * np.geomspace(1, 1e-2, size)
            case "repeated rows":
                matrix = matrix[self.rng.integers(len(matrix), size=len(matrix))]
        return matrix / math.sqrt(size)

    def draw_data(self, operator):
        signal = np.ones(())
        for length in self.shape:
            signal = np.multiply.outer(signal, self.draw_array((length,)))
        x = signal if operator is None else operator @ signal.ravel()
        x = x + self.choose([0.01, 0.1, 1]) * self.draw_array(x.shape)
        if self.loss == "logistic":
            x = (self.rng.logistic(size=x.shape) < 2 * x).astype(float)
        elif self.loss == "poisson":
            x = self.rng.poisson(np.exp(np.minimum(x, 4))).astype(float)
        else:
            x = x + self.choose([0, 0, 3])
        draws = self.rng.random(x.shape)
        return np.where((draws < self.choose([0, 0, 0.3])) & (draws < draws.max()), np.nan, x)

    def draw_problem(self):
        """Return the arguments of `verify_solution`, with the operator as a dense matrix."""
        operator = self.draw_operator() if self.has_operator else None
        problem = {"data": self.draw_data(operator), "norm": self.draw_norm(), "loss": self.loss}
        if self.choose([False] * 5 + [True]):
            problem["entry_weights"] = np.exp(self.rng.standard_normal(problem["data"].shape))
        if self.has_operator:
            problem["operator"] = operator * self.choose([1, 1, 1e-6, 1e6])
        solve_options = {"shape": self.shape} if self.has_operator else {}
        reference = st.vanishing_point(**problem | {"norm": "latent"}, **solve_options) or 1
        allows_exact_fit = self.is_homogeneous and not self.has_operator
        problem["lam"] = reference * self.choose([0.5, 0.1, 0.01] + [0] * allows_exact_fit)
        if problem["lam"] and not self.is_complex and self.choose([False] * 5 + [True]):
            unit = (
                np.abs(operator).max() / (np.abs(problem["operator"]).max() or 1)
                if self.has_operator
                else 1
            )
            problem["bounds"] = self.choose([(0, None), (-0.3 * unit, 0.5 * unit)])
        is_single = self.choose([False] * 3 + [True])
        for name in problem.keys() & {"data", "operator"} if is_single else ():
            problem[name] = problem[name].astype(np.complex64 if self.is_complex else np.float32)
        problem["tol"] = self.choose([1e-2, 1e-4, 1e-4] + ([] if is_single else [1e-6]))
        return problem


def solve_seeded_problem(seed):
    """Return the arguments and the solution of one problem."""
    sampler = ProblemSampler(seed)
    problem, options = sampler.draw_problem(), {"certificate": True}
    if sampler.has_operator:
        convert = sampler.choose(list(OPERATOR_KINDS.values()))
        options |= {"operator": convert(problem["operator"]), "shape": sampler.shape}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", st.ConvergenceWarning)
        warnings.simplefilter("ignore", st.EmptySliceWarning)
        return problem, st.solve(**problem | options)


def verify_seeded_problem(seed):
    """Return the solution, after asserting that its certificate is valid if it has converged."""
    problem, solution = solve_seeded_problem(seed)
    if solution.converged:
        verify_solution(solution, **problem)
    return solution
