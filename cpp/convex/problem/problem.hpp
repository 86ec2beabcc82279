// The definition of a convex problem, the solver options and the solution.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>

#include "backend/executor.hpp"
#include "loss/loss.hpp"
#include "tensor/strided_view.hpp"

namespace schatten::convex {

enum class NormFamily { overlapped, latent };

enum class TransformKind { cosine, fourier };

/// The sum of the nuclear norms of the matrices over `modes`, after a unitary transform of all
/// other modes. With `differences`, it is the mean of that over the forward differences along each.
struct TubalNorm {
  TransformKind transform = TransformKind::cosine;
  std::array<int, 2> modes = {0, 1};
  std::vector<int> differences;  // distinct modes of length 2 or more
};

/// The l_q norm, over modes, of weight times Schatten p-norm. It applies to the tensor itself
/// (overlapped), or to its best decomposition into one component for each mode (latent).
struct Norm {
  NormFamily family = NormFamily::overlapped;
  double p = 1, q = 1;
  /// One for each mode. A weight of 0 (overlapped) or infinity (latent) excludes the mode.
  std::vector<double> weights;
  /// If set, it is the norm. The other fields then have their defaults, with weights of 1.
  std::optional<TubalNorm> tubal;

  bool has_differences() const { return tubal && !tubal->differences.empty(); }
};

/// A linear map from the entries of W, in C order, to a vector of data. Both have the same field.
struct LinearOperator {
  PartitionedShape shape;  // of W
  /// The matrix of the map. If it is empty, the two functions apply the map and its conjugate
  /// transpose to contiguous float64 tensors.
  StridedView matrix;
  std::function<void(const Tensor& x, const Tensor& out)> apply, apply_adjoint;
  /// An estimate of the multiplications in one call of a function, which only selects the method.
  double multiplication_count = 0;
  /// Whether an unpenalized real number is added to every entry of the image. Each column of the
  /// map must then sum to 0.
  bool has_intercept = false;
};

/// Minimize loss(W) + lam * norm(W). All arrays have the data's shape; only `data` is required.
/// If the data are complex, the mask and the weights are real and there are no bounds.
struct Problem {
  StridedView data;           // NaN marks a missing entry
  StridedView mask;           // nonzero where observed
  StridedView entry_weights;  // multiply each entry's loss
  StridedView lower, upper;   // bounds on the entries of W; both or neither
  Norm norm;
  loss::LossSpec loss;
  /// Upper bound on the spectral norm of each latent component in the other modes.
  double alpha = kInfinity;
  /// If set, the loss is that of the image of W. The data are then a vector, and the bounds have
  /// the shape of W.
  std::optional<LinearOperator> linear_operator;
};

enum class SolverMethod { automatic, admm, newton };

/// One iteration. `objective`, `lower_bound` and `gap` are NaN unless it computed a certificate.
struct IterationRecord {
  double objective = kNaN, lower_bound = kNaN, gap = kNaN;
  double estimated_gap = kNaN;
  Index iteration = 0;
};

struct SolverOptions {
  double tol = 1e-4;  // on the relative duality gap
  Index max_iter = 5000;
  SolverMethod method = SolverMethod::automatic;
  bool certificate = false;  // whether to return the dual point
  bool keep_state = false;   // whether later solves are warm-started from this one
  std::function<void(const IterationRecord&)> on_iteration;
  /// Limits the relative error of ADMM's thresholding, which otherwise follows the duality gap.
  double max_prox_error = kInfinity;
};

/// A caller's warm start. Every field is optional.
struct InitialPoint {
  /// The tensor or, for a latent norm, possibly one component for each mode.
  std::vector<StridedView> components;
  /// The dual blocks of an earlier solution, and its lam.
  std::vector<StridedView> blocks;
  double lam = 0;
  /// The final ADMM step sizes of that solution.
  std::vector<double> steps;
  /// Its dual point, which is used only with a linear operator or with differences.
  StridedView dual_point;
  bool is_near_solution = false;  // if true, the first iteration computes a certificate
};

enum class SolverStatus {
  converged,
  iteration_limit,
  stalled,  // rounding errors prevent the duality gap from decreasing
};

/// Tensors have the data's scalar type, and their mode i is the caller's mode `order[i]`.
struct Solution {
  ModeOrder order;
  Tensor tensor;
  /// Builds the latent component of one of the caller's modes.
  std::function<Tensor(Executor&, int mode)> build_component;
  double intercept = 0;
  std::vector<Index> ranks;  // in the caller's mode order
  double objective = 0, lower_bound = 0, gap = 0;
  SolverStatus status = SolverStatus::converged;
  SolverMethod method = SolverMethod::admm;
  std::vector<IterationRecord> history;
  std::vector<double> steps;  // the ADMM step size of each state, in the data's units

  /// The certificate, in float64: a dual point, and its decomposition over `Penalty::blocks`. With
  /// a linear operator the point has the data's shape, and the blocks decompose its adjoint image.
  Tensor dual_point;
  std::vector<Tensor> dual_blocks;
};

struct TargetGapOptions {
  /// The absolute gap may be this multiple of tol times `ObjectiveBounds::remainder`.
  double remainder_factor = 100;
  /// The remainder never lowers the target below this relative gap, which float64 can reach.
  double min_target = 1e-12;
  /// The largest target, as a fraction of tol. The margin covers the certificate's rounding errors.
  double max_tolerance_fraction = 0.97;
};

/// The bounds on the optimal objective that a certificate proves.
struct ObjectiveBounds {
  double objective = kInfinity, lower = 0;
  /// The objective without the largest singular value of each block.
  double remainder = kInfinity;

  /// The relative duality gap.
  double gap() const { return objective > 0 ? select_max(1 - lower / objective, 0.0) : 0; }

  /// Returns the relative gap at which a solve stops. One dominant component, such as an offset,
  /// can make the relative gap small while the others are inaccurate, so the absolute gap must also
  /// be small relative to `remainder`.
  double get_target_gap(double tol) const {
    constexpr TargetGapOptions kOptions;
    const double fraction = objective > 0 ? remainder / objective : 1;
    return select_min(kOptions.max_tolerance_fraction * tol,
                      select_max(kOptions.remainder_factor * tol * fraction, kOptions.min_target));
  }
};

}  // namespace schatten::convex
