// The tuning constants of the problems with a linear operator or with differences.
#pragma once

#include "base/scalar_type.hpp"

namespace schatten::convex::split {

struct OperatorOptions {
  /// The largest relative difference between |A z|^2 and <z, A^H A z> for a caller's functions. It
  /// allows for functions that compute in float32.
  double adjoint_tolerance = 1e-4;
  /// A matrix with at least this many real entries exceeds the caches, and has a quantized copy.
  Index min_quantized_entry_count = 1 << 18;
  /// The time of one matrix entry in a product, and of one call of a caller's function, in flops of
  /// a matrix multiplication.
  double entry_cost = 6, call_cost = 4e5;
  /// The flops of an eigendecomposition of order n, divided by n^3.
  double eigendecomposition_cost = 8;
  /// The largest order of a Gram matrix, in real numbers. Its decomposition takes 400 MB.
  Index max_gram_order = 4096;
};

struct SystemOptions {
  /// The error of a coupling step, relative to the last residual of ADMM.
  double error_fraction = 0.1;
  /// The error that a coupling step may leave of its initial error, whatever that residual is.
  double max_relative_error = 0.5;
  /// The initial estimate is a ridge regression with this penalty, relative to the mean eigenvalue
  /// of the Gram matrix, and this relative error.
  double initial_ridge = 1, initial_relative_error = 0.1;
  /// Without an operator, the initial estimate interpolates the missing entries by this many steps,
  /// which bridge about ten entries. They halve the iterations of a completion.
  int interpolation_step_count = 30;
  /// The fraction of a coupling step's tolerance that approximate products may take.
  double approximation_error_fraction = 0.3;
  /// A target or solution that changes by less than this fraction has changed by rounding only.
  double negligible_change = 1e-14;
  int max_iteration_count = 100;
  /// The products in one step with a decomposed Gram matrix. Conjugate gradients continue without
  /// it until their products beyond this number have cost as much as the decomposition.
  Index direct_product_count = 2;
  /// A decomposition that takes fewer flops is computed at once.
  double negligible_cost = 2e7;
};

struct DualRepairOptions {
  /// The component of a dual point in the null space of the differences is rounding error if its
  /// relative norm is below this. A larger one invalidates the point.
  double max_null_space_error = 3e-13;
  /// Conjugate gradients aim at this relative norm.
  double target_null_space_error = 1e-15;
  int max_iteration_count = 500;
  /// Accelerated gradient steps that move the dual blocks of the differences towards the domain.
  int refinement_step_count = 20;
};

}  // namespace schatten::convex::split
