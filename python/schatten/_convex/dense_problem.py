"""A convex problem on a dense array, solved by the core's ADMM or Newton solver."""

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._core import BlockRole, InitialPoint, Problem, Solver, SolverStatus, list_block_roles
from .._core import Solution as NativeSolution
from .._runtime.memory import require_memory
from .._runtime.progress import Progress
from .._runtime.warnings import warn_on_empty_slices
from .._validation.arrays import Array, Bounds, as_complex_array, as_tensor, validate_entries
from .._validation.scalars import validate_real
from .dense_arrays import convert_arrays
from .linear_map import LinearMap
from .norm_base import SolverNorm
from .problem_base import ConvexProblem, validate_start_shape
from .solution import Certificate, LazyComponents, Record, Solution
from .tubal import Tubal


class DenseProblem(ConvexProblem):
    """A convex problem on a dense array. Call `set_data` before any other method."""

    def __init__(self, norm: SolverNorm, **options: Any) -> None:
        super().__init__(norm, **options)
        self._spectral_bound = math.inf if self.alpha is None else self.alpha
        self._solver = Solver(self._create_solver_options())
        self.intercept = 0.0
        """That of the last solve, if the linear map has one."""

    def set_data(
        self,
        data: ArrayLike,
        mask: ArrayLike | None = None,
        entry_weights: ArrayLike | None = None,
        bounds: Bounds | None = None,
        linear_map: LinearMap | None = None,
    ) -> None:
        """Validate these arguments of `solve` and pass them to the core, which reads in place."""
        arrays = convert_arrays(data, mask, entry_weights, bounds, linear_map)
        self._shape, self._data_shape = arrays.shape, arrays.data_shape
        self._is_complex, self._has_operator = arrays.is_complex, linear_map is not None
        self._native_norm = self.norm._create_native_norm(arrays.shape)
        lower, upper = arrays.bounds
        operator = linear_map.create_native_operator(arrays.is_complex) if linear_map else None
        problem = Problem(
            data=arrays.data,
            mask=arrays.mask,
            entry_weights=arrays.entry_weights,
            lower=lower,
            upper=upper,
            norm=self._native_norm,
            loss_name=self.loss.name,
            loss_parameter=self.loss.parameter,
            alpha=self._spectral_bound,
            linear_operator=operator,
        )
        byte_count = problem.estimate_workspace_bytes(self.keep_certificate)
        require_memory(byte_count, f"solving for a tensor of shape {arrays.shape}")
        self._solver.set_problem(problem, self.thread_count)

    def count_observed(self) -> int:
        """Return the number of observed entries."""
        return self._solver.observed_count

    def warn_on_empty_slices(self) -> None:
        slices = self._solver.get_empty_slices()
        consequence = "the minimiser is zero there, unless bounds exclude zero"
        if isinstance(self.norm, Tubal):
            # Differences along a mode interpolate its empty slices.
            smooth_modes = {mode % len(self._shape) for mode in self.norm.differences}
            slices = [(mode, index) for mode, index in slices if mode not in smooth_modes]
            consequence = "only the norm determines the minimiser there"
        warn_on_empty_slices(slices, consequence)

    def compute_lambda_max(self) -> float:
        return self._solver.compute_lambda_max(self.thread_count)

    def solve(
        self, lam: float, start: ArrayLike | Solution | None = None, progress: Progress = False
    ) -> Solution:
        lam, thread_count = validate_real(lam, "lam"), self.thread_count
        if lam == 0 and self._spectral_bound < math.inf:
            raise ValueError(
                f"alpha={self._spectral_bound:g} needs lam > 0, because an exact fit (lam=0) "
                "may violate the constraint"
            )
        with self._open_reporter(progress) as (callback, interval):
            initial_point = None if start is None else self._create_initial_point(start)
            result = self._solver.solve(lam, initial_point, callback, interval, thread_count)
        tensor, self.intercept = result.tensor, result.intercept
        self._warn_if_not_converged(result.status, result.gap, tensor.dtype)
        components = LazyComponents(tensor.ndim, lambda k: result.build_component(k, thread_count))
        return Solution(
            tensor,
            components if self.norm.IS_LATENT else None,
            tuple(result.ranks),
            result.objective,
            result.gap,
            result.status == SolverStatus.converged,
            tuple(itertools.starmap(Record, result.history)),
            self._create_certificate(result) if self.keep_certificate else None,
            norm=self.norm,
            lam=lam,
            solver=result.method.name,
        )

    def _create_initial_point(self, start: ArrayLike | Solution) -> InitialPoint:
        """Convert `start`. Its certificate is used only if it has this problem's blocks."""
        if not isinstance(start, Solution):
            return InitialPoint([self._as_start_array(start)])
        arrays = start.components if self.norm.IS_LATENT and start.components else [start.tensor]
        components = [self._as_start_array(array) for array in arrays]
        certificate, roles = (
            start.certificate,
            list_block_roles(self._native_norm, self._spectral_bound),
        )
        if (
            certificate is None
            or start.solver == "sparse"
            or start.norm != self.norm
            or len(certificate.blocks) != len(roles)
            or certificate.point.shape != self._data_shape
        ):
            return InitialPoint(components)
        dual_blocks = [
            self._as_start_array(array, self._get_block_shape(role))
            for array, role in zip(certificate.blocks, roles, strict=True)
            if role.is_active
        ]
        point = certificate.point.reshape(-1, 1) if self._has_operator else certificate.point
        point = self._as_start_array(point, point.shape)
        dual_point = point[:, 0] if self._has_operator else point
        return InitialPoint(components, dual_blocks, start.lam, certificate.steps, dual_point)

    def _get_block_shape(self, role: BlockRole) -> tuple[int, ...]:
        has_differences = isinstance(self.norm, Tubal) and bool(self.norm.differences)
        return tuple(n - (has_differences and k == role.mode) for k, n in enumerate(self._shape))

    def _as_start_array(self, value: ArrayLike, shape: tuple[int, ...] | None = None) -> Array:
        """Convert `value` to the problem's field. Its `shape` is by default the solution's."""
        array = as_tensor(value, "start", allow_complex=self._is_complex)
        if self._has_operator and shape is None and array.shape != self._shape:
            raise ValueError(f"start has shape {array.shape}; it must match shape={self._shape}")
        validate_start_shape(array.shape, shape or self._shape)
        validate_entries(array, np.isfinite(array), "start", "every entry must be finite")
        return as_complex_array(array, "start") if self._is_complex else array

    def _create_certificate(self, result: NativeSolution) -> Certificate:
        """Add the inactive blocks, so that the blocks of every component have the same sum."""
        point, active_blocks, blocks = result.dual_point, result.dual_blocks, []
        block_sum = point
        if self._has_operator:
            point = point.reshape(self._data_shape)
            first_count = len(self._shape) if self._spectral_bound < math.inf else 1
            block_sum = np.sum(active_blocks[:first_count], axis=0)
        for role in list_block_roles(self._native_norm, self._spectral_bound):
            if role.is_active:
                blocks.append(active_blocks.pop(0))
            elif self.norm.IS_LATENT and not role.is_constraint:
                blocks.append(block_sum)
            else:
                blocks.append(np.zeros_like(block_sum))
        return Certificate(point, tuple(blocks), tuple(result.step_sizes))
