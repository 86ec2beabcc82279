// One point of Newton's method: the data in the eigenbases of the D_k, and quantities derived from
// it.
#pragma once

#include <optional>

#include "convex/newton/denoising_problem.hpp"
#include "convex/newton/eigenvalue_fit.hpp"
#include "convex/newton/tangent.hpp"
#include "convex/problem/problem.hpp"
#include "linalg/mode_svd.hpp"

namespace schatten::convex::newton {

enum class Accuracy {
  estimate,     // the cheapest that can guide the iteration
  certificate,  // enough to prove the reported bounds
};

/// An iteration calls `evaluate_point` one or more times, then `compute_residual`, then
/// `compute_spectra`, after which the other functions are valid. Vectors are indexed by stored
/// mode. `stage_lam` is the lam of the current continuation stage, at least that of the problem.
class Iterate {
 public:
  Iterate(Executor& executor, const DenoisingProblem& problem);

  /// Returns the singular pairs of the data above the problem's thresholds. Invalidates the point.
  std::vector<linalg::ModeSvd> compute_data_spectra();

  /// Moves to the eigenbases of `point`, fits the eigenvalues to `tolerance`, and returns the
  /// smooth objective.
  double evaluate_point(const Point& point, double stage_lam, double tolerance);

  /// Replaces the rotated data by the residual R at the point evaluated last.
  void compute_residual();

  /// Computes the spectra of R. An estimate may be truncated or computed in float32.
  void compute_spectra(double stage_lam, Accuracy accuracy);
  bool has_certificate_spectra() const;

  /// Returns the largest ratio of a singular value of R to its threshold.
  double compute_threshold_ratio(double stage_lam) const;

  /// Returns bounds on the optimum of the problem. With `Accuracy::certificate` the objective is
  /// that of the components, and otherwise it is an upper bound on that.
  ObjectiveBounds compute_bounds(Accuracy accuracy) const;

  /// Returns the tangent space of each mode, with a zero step.
  std::vector<Tangent> compute_tangents() const;

  /// Sets the steps of `tangents` to the Newton direction. Valid once for each evaluated point.
  void compute_direction(double stage_lam, std::vector<Tangent>& tangents);

  /// Fills the tensors and ranks of `solution`, which keeps R to build components on demand.
  void export_solution(bool include_certificate, Solution& solution);

 private:
  /// Returns Y without a copy if the caller's array is contiguous and unscaled. Otherwise copies Y
  /// to `rotated_` and returns nothing.
  std::optional<Tensor> load_data();

  /// Returns the multiple of R that maximises the dual objective among the feasible ones.
  double compute_dual_scale() const;

  /// Returns the singular values of the component at `position`, descending.
  Eigen::VectorXd compute_component_values(int position, Accuracy accuracy,
                                           const Scratch& scratch) const;

  Executor& executor_;
  const DenoisingProblem& problem_;
  Tensor rotated_;  // in the eigenbases: Y after `evaluate_point`, and R after `compute_residual`
  Tensor pooled_energy_;
  // Kept between iterations, because page faults cost as much as several passes. The solution's
  // tensor takes over its memory.
  Tensor workspace_;
  std::vector<HouseholderRotation> rotations_;
  ModeEigenvalues eigenvalues_;
  EigenvalueFit fit_;
  std::vector<linalg::ModeSvd> spectra_;
};

}  // namespace schatten::convex::newton
