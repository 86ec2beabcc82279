// The duality gap of an iterate, and the rank changes that the spectra of its residual indicate.
#pragma once

#include "convex/problem/problem.hpp"
#include "convex/sparse/deflated_eigensolver.hpp"
#include "convex/sparse/iterate.hpp"

namespace schatten::convex::sparse {

/// The peak memory of a check and its proposed factors, in copies of the factors.
inline constexpr Index kOptimalityCheckFactorCopies = 16;

class OptimalityCheck {
 public:
  /// The bounds are for these `thresholds`, whichever continuation stage the iterate is in.
  OptimalityCheck(std::span<const double> data, std::span<const double> thresholds)
      : data_(data), thresholds_(thresholds), modes_(thresholds.size()) {}

  /// Orthogonalizes the factors' columns, evaluates the objective, and estimates the lower bound
  /// from rough spectra of the residual. `tolerance` is `EigenRequirements::tolerance`.
  void estimate_bounds(Executor& executor, Iterate& iterate, double tolerance);
  /// Recomputes the lower bound of `estimate_bounds` with the accuracy of a certificate.
  void certify_bounds(Executor& executor, const Iterate& iterate, double tolerance);

  const ObjectiveBounds& get_bounds() const { return bounds_; }
  /// Returns the multiple of the residual that is the dual point of the lower bound.
  double get_dual_scale() const { return dual_scale_; }
  /// Returns whether the spectral norm of some mode comes from an iterative eigensolver.
  bool is_estimate() const;
  /// Returns the largest ratio of a deflated singular value of the residual to its threshold.
  double compute_max_threshold_ratio() const {
    return compute_threshold_ratio(find_most_violated_mode());
  }

  /// Returns factors in which each squared column norm has moved the fraction `step_length` towards
  /// the value that is optimal for that column alone, at the iterate's thresholds. Columns that
  /// reach zero are removed, and leading deflated eigenvectors are appended.
  Factors propose_factors(Executor& executor, const Iterate& iterate, double step_length) const;

 private:
  struct ModeSpectrum {
    DeflationSubspace subspace;    // the column space of the factor, with G = R R'
    Eigen::VectorXd column_norms;  // of the factor
    DeflatedEigenpairs deflated;

    /// Returns u' G u for column j of the basis.
    double compute_rayleigh_quotient(Index j) const {
      return subspace.basis.col(j).dot(subspace.gram_image.col(j));
    }
  };

  double compute_threshold_ratio(std::size_t mode) const;
  std::size_t find_most_violated_mode() const;
  void evaluate_objective(Executor& executor, const Iterate& iterate);
  void evaluate_lower_bound(Executor& executor, const Iterate& iterate, double tolerance,
                            bool is_for_certificate);
  /// The result of `propose_factors` for one mode, which gains `new_column_count` candidates.
  Eigen::MatrixXd propose_factor(Executor& executor, const Iterate& iterate, std::size_t mode,
                                 Index new_column_count, double step_length) const;

  std::span<const double> data_, thresholds_;
  std::vector<ModeSpectrum> modes_;
  ObjectiveBounds bounds_;
  double dual_scale_ = 0;
  std::uint64_t seed_ = 0;  // incremented for each call of the eigensolver
};

}  // namespace schatten::convex::sparse
