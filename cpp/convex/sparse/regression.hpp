// The optimal components for given factors.
#pragma once

#include "convex/sparse/fibre_index.hpp"

namespace schatten::convex::sparse {

/// A factor L_k for each mode, of shape (mode length, rank). The rank may be 0.
using Factors = std::vector<Eigen::MatrixXd>;

/// Minimises |R|^2 / 2 + sum_k |V_k|^2 / 2 over the V_k, where R is the data minus the sum of the
/// components L_k V_k' at the observed entries.
///
/// V_k has a row for each fibre and is never formed. It equals S_k' L_k for a "source" S_k that is
/// zero outside the observed entries, and at the minimum every source equals R. A single mode is
/// solved directly. Several are solved by conjugate gradients, preconditioned by the direct solves.
class Regression {
 public:
  Regression(std::span<const FibreIndex> modes, std::span<const double> data);

  /// Starts from the previous solution, and returns the minimum to about the absolute `tolerance`.
  double solve(Executor& executor, const Factors& factors, double tolerance);

  const double* get_residual() const { return residual_.data<double>(); }
  /// Requires that the factor of `mode` had a positive rank in the last solve.
  const double* get_source(int mode) const { return components_[mode].source.data<double>(); }

  /// Returns the estimated absolute rounding error of the last minimum.
  double get_rounding_error() const { return rounding_error_; }

 private:
  /// One mode's vectors, with one value for each observed entry.
  struct Component {
    Tensor source, values;
    // The search direction of conjugate gradients, as a source and as values of the component.
    Tensor direction_source, direction_values;
    Tensor ridge_fit;  // holds R - S_k, and then its ridge fit
  };
  struct ActiveMode;

  /// Returns the entries of `vector`, which is created with zeros if it is empty. Most modes never
  /// have a component, and so never need their vectors.
  double* ensure_allocated(Executor& executor, Tensor& vector) const;
  void run_gauss_seidel_sweep(Executor& executor, std::span<ActiveMode> active_modes);
  /// Returns whether it reached `tolerance`. Decrements `remaining_iterations` in each iteration.
  bool run_conjugate_gradient(Executor& executor, std::span<ActiveMode> active_modes,
                              double tolerance, int& remaining_iterations);

  std::span<const FibreIndex> modes_;
  std::span<const double> data_;
  Index entry_count_;
  Tensor residual_;
  std::vector<Component> components_;
  double data_squared_norm_ = 0, rounding_error_ = 0;
};

}  // namespace schatten::convex::sparse
