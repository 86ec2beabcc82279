#include "linalg/mode_svd.hpp"

#include <memory>
#include <optional>

#include "base/matrix/subspace_iteration.hpp"
#include "linalg/svd_cost_model.hpp"
#include "linalg/truncation_check.hpp"

namespace schatten::linalg {
namespace {

struct TruncatedSvdOptions {
  /// Columns of the basis when the rank is unknown. It doubles whenever the rank reaches it.
  Index cold_basis_width = 32;
  /// Passes before the values from a random basis are meaningful. About twice as many converge.
  int min_cold_pass_count = 3;
  /// Passes before the values are meaningful again after random columns were appended.
  int pass_count_after_widening = 2;
  /// Passes that a warm start typically needs to reach a tolerance.
  int expected_warm_pass_count = 3;
  /// Passes after which even SvdMethod::truncated falls back to a full SVD.
  int max_pass_count = 200;
  /// Truncation is selected below this fraction of a full SVD's cost: a margin for model error.
  double max_cost_fraction = 0.8;
  /// Single passes can miss a direction, so an iterating caller gets a full SVD once they have cost
  /// this many times as much as one.
  double refresh_cost_ratio = 4;
  /// Passes of the spectral norm test when the threshold is 20% above the largest omitted value.
  int expected_probe_pass_count = 5;
  /// Failed residual checks before a full SVD. Repeated failure means that rounding dominates.
  int max_residual_check_count = 3;
};
constexpr TruncatedSvdOptions kOptions;

}  // namespace

/// Selects the method for one task and decides when it is done. A round is one pass over the
/// unfolding followed by a factorization.
class ModeSvdController {
 public:
  /// If the tensor's `squared_norm` is given, a truncated result is verified before it is accepted.
  explicit ModeSvdController(const ModeSvdTask& task, std::optional<double> squared_norm = {})
      : x_(*task.tensor),
        unfolding_(task.unfolding),
        requirements_(task.requirements),
        out_(*task.spectrum),
        squared_norm_(squared_norm) {
    const SvdMethod requested = requirements_.method;
    const bool is_fixed = requested == SvdMethod::accurate || requested == SvdMethod::gram;
    method_ = is_fixed ? requested : select_full_method();
    if (is_fixed || requested == SvdMethod::double_gram || !(threshold() > 0)) return;

    select_initial_width();
    full_svd_cost_ = estimate_svd_cost(method_, unfolding_, x_.scalar_type(), 0);
    if (requested == SvdMethod::truncated || should_truncate()) method_ = SvdMethod::truncated;
  }

  bool is_done() const { return is_done_; }

  /// Prepares the basis and describes the next round for the kernel.
  backend::UnfoldingSvdTask begin_round(const Scratch& scratch) {
    auto algorithm =
        method_ == SvdMethod::accurate ? backend::SvdAlgorithm::qr : backend::SvdAlgorithm::gram;
    if (method_ == SvdMethod::truncated) {
      algorithm = backend::SvdAlgorithm::subspace_step;
      const MatrixMap basis =
          out_.basis_.resize(unfolding_.real_rows(), width_ * unfolding_.part_count());
      if (valid_width_ < width_) complete_basis(basis, valid_width_, scratch, unfolding_.field);
      valid_width_ = width_;
    }
    return {.tensor = &x_,
            .unfolding = unfolding_,
            .algorithm = algorithm,
            .gram_scalar_type = method_ == SvdMethod::gram ? x_.scalar_type() : ScalarType::float64,
            .compute_vectors = requirements_.compute_vectors,
            .value_threshold = threshold(),
            .total_cost = estimate_svd_cost(method_, unfolding_, x_.scalar_type(), width_),
            .factorization_cost =
                estimate_factorization_cost(method_, rows(), width_, unfolding_.field),
            .values = &out_.values_,
            .basis = &out_.basis_};
  }

  /// Decides from the result of a round whether another is needed, and by which method.
  void finish_round(Executor& executor, const SubspaceStep& step) {
    out_.method_ = method_;
    if (method_ == SvdMethod::truncated) {
      finish_truncated_pass(step);
      if (is_done_ && squared_norm_) verify_truncation(executor, step);
      return;
    }
    out_.truncated_cost_ = 0;
    is_done_ = requirements_.method == SvdMethod::gram ||
               meets_requirements(method_, x_.scalar_type(), requirements_, out_.values());
    if (!is_done_) method_ = select_full_method();
  }

 private:
  bool is_caller_iterating() const { return requirements_.iteration_error > 0; }
  Index rows() const { return unfolding_.rows(); }
  double threshold() const { return requirements_.value_threshold; }

  SvdMethod select_full_method() const {
    return select_full_svd_method(x_.scalar_type(), requirements_, out_.values());
  }
  double estimate_pass_cost(Index width) const {
    return estimate_svd_cost(SvdMethod::truncated, unfolding_, x_.scalar_type(), width);
  }

  void select_initial_width() {
    valid_width_ = out_.basis_.rows() == unfolding_.real_rows()
                       ? out_.basis_.cols() / unfolding_.part_count()
                       : 0;
    width_ = valid_width_ > 0 ? select_basis_width(out_.count_values_above(threshold()), rows())
                              : select_min(kOptions.cold_basis_width, rows());
    // A value that falls below the threshold often exceeds it again, so its vector is kept.
    if (out_.method_ == SvdMethod::truncated && 2 * width_ > valid_width_) {
      width_ = select_max(width_, valid_width_);
    }
    min_pass_count_ = valid_width_ > 0 ? 1 : kOptions.min_cold_pass_count;
  }

  bool should_truncate() const {
    const double max_truncated_cost =
        is_caller_iterating() ? kOptions.refresh_cost_ratio * full_svd_cost_ : kInfinity;
    const int pass_count = valid_width_ == 0       ? 2 * kOptions.min_cold_pass_count
                           : is_caller_iterating() ? 1
                                                   : kOptions.expected_warm_pass_count;
    const double verification_cost =
        estimate_pass_cost(width_) + kOptions.expected_probe_pass_count *
                                         estimate_pass_cost(kTruncationCheckOptions.probe_count);
    return out_.truncated_cost_ < max_truncated_cost &&
           is_truncation_cheaper(pass_count, squared_norm_ ? verification_cost : 0);
  }

  bool is_truncation_cheaper(int pass_count, double extra_cost = 0) const {
    return pass_count * estimate_pass_cost(width_) + extra_cost <
               kOptions.max_cost_fraction * full_svd_cost_ &&
           meets_requirements(SvdMethod::truncated, x_.scalar_type(), requirements_, out_.values());
  }

  bool has_converged(const SubspaceStep& step) const {
    if (width_ == rows()) return true;
    if (is_caller_iterating()) return step.error <= requirements_.iteration_error;
    return select_max(step.error * error_correction_, step.undetected_excess) <=
           requirements_.get_tolerance(out_.values());
  }

  void finish_truncated_pass(const SubspaceStep& step) {
    out_.truncated_cost_ += estimate_pass_cost(width_);
    ++pass_count_;
    if (!step.succeeded) return fall_back_to_full_svd(0);
    if (out_.count_values_above(threshold()) + 1 >= width_ && width_ < rows()) {
      width_ = select_min(2 * width_, rows());
      min_pass_count_ = pass_count_ + kOptions.pass_count_after_widening;
    } else if (pass_count_ >= min_pass_count_) {
      is_done_ = has_converged(step);
    }
    if (requirements_.method == SvdMethod::truncated) {
      if (!is_done_ && pass_count_ >= kOptions.max_pass_count) fall_back_to_full_svd(width_);
    } else if (!is_truncation_cheaper(is_done_ ? 0
                                               : select_max(pass_count_ + 1, min_pass_count_))) {
      fall_back_to_full_svd(select_min(width_, valid_width_));
    }
  }

  /// Accepts the converged result, continues the iteration, or falls back to a full SVD.
  void verify_truncation(Executor& executor, const SubspaceStep& step) {
    const Index rank = out_.count_values_above(threshold());
    const MatrixMap basis(out_.basis().data(), unfolding_.real_rows(),
                          rank * unfolding_.part_count());
    const TruncatedSvd svd{x_, unfolding_, basis, {out_.values().data(), rank}};
    const SubspaceResidual residual = compute_subspace_residual(executor, svd);
    const double roundoff = kProductRoundoffFactor * get_unit_roundoff(x_.scalar_type());
    const double tolerance =
        select_max(requirements_.get_tolerance(out_.values()), roundoff * svd.values.norm());
    if (!(residual.error_bound <= tolerance)) {
      is_done_ = false;
      if (step.error > 0) error_correction_ = residual.error_bound / step.error;
      if (++failed_check_count_ >= kOptions.max_residual_check_count) fall_back_to_full_svd(width_);
      return;
    }
    // The Frobenius norm of the remainder is a deterministic bound on its spectral norm.
    const double remainder = (1 + roundoff) * *squared_norm_ - residual.captured_squared_norm;
    if (remainder <= threshold() * threshold()) return;
    if (!is_remainder_below_threshold(executor, svd, threshold(), get_max_probe_pass_count())) {
      fall_back_to_full_svd(width_);
    }
  }

  int get_max_probe_pass_count() const {
    if (requirements_.method == SvdMethod::truncated) return kOptions.max_pass_count;
    const double affordable_count = kOptions.max_cost_fraction * full_svd_cost_ /
                                    estimate_pass_cost(kTruncationCheckOptions.probe_count);
    return static_cast<int>(clip<double>(affordable_count, 1, kOptions.max_pass_count));
  }

  /// Switches to a full method, selected from the first `valid_count` truncated values.
  void fall_back_to_full_svd(Index valid_count) {
    out_.values_.resize(select_min(valid_count, out_.values_.rows()));
    method_ = select_full_method();
    is_done_ = false;
  }

  const Tensor& x_;
  const Unfolding unfolding_;
  const SvdRequirements requirements_;
  ModeSvd& out_;
  const std::optional<double> squared_norm_;
  SvdMethod method_;
  bool is_done_ = false;

  Index width_ = 0;        // columns of the truncated basis in the next round
  Index valid_width_ = 0;  // columns that it already has
  int pass_count_ = 0, min_pass_count_ = 0, failed_check_count_ = 0;
  double error_correction_ = 1;  // the last measured error divided by its estimate
  double full_svd_cost_ = 0;
};

namespace {

void run_rounds(Executor& executor, std::span<ModeSvdController> controllers) {
  while (!std::ranges::all_of(controllers, &ModeSvdController::is_done)) {
    Scratch scratch = executor.create_scratch();
    auto* rounds = scratch.allocate_array<backend::UnfoldingSvdTask>(std::ssize(controllers));
    std::size_t round_count = 0;
    for (ModeSvdController& controller : controllers) {
      if (controller.is_done()) continue;
      std::construct_at(rounds + round_count++, controller.begin_round(scratch));
    }
    executor.mode().decompose_unfoldings({rounds, round_count});
    for (ModeSvdController& controller : controllers) {
      if (!controller.is_done()) controller.finish_round(executor, rounds++->step);
    }
  }
}

}  // namespace

void ModeSvd::set_initial_subspace(MatrixMap basis, VectorMap values) {
  basis_.resize(basis.rows(), basis.cols()) = basis;
  values_.resize(values.size()) = values;
}

void compute_mode_svds(Executor& executor, std::span<const ModeSvdTask> tasks) {
  Scratch scratch = executor.create_scratch();
  auto* controllers = scratch.allocate_array<ModeSvdController>(std::ssize(tasks));
  for (std::size_t i = 0; i < tasks.size(); ++i) std::construct_at(controllers + i, tasks[i]);
  run_rounds(executor, {controllers, tasks.size()});
}

void compute_verified_mode_svd(Executor& executor, const ModeSvdTask& task, double squared_norm) {
  ModeSvdController controller(task, squared_norm);
  run_rounds(executor, {&controller, 1});
}

ModeSvd compute_mode_svd(Executor& executor, const Tensor& x, Unfolding unfolding,
                         const SvdRequirements& requirements) {
  ModeSvd spectrum;
  const ModeSvdTask task{&x, unfolding, requirements, &spectrum};
  compute_mode_svds(executor, {&task, 1});
  return spectrum;
}

}  // namespace schatten::linalg
