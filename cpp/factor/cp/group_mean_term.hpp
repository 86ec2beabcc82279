// A penalty that couples the rows of one factor, S, to the group means of another, U.
#pragma once

#include "factor/cp/term.hpp"

namespace schatten::factor::cp {

/// The term weight / 2 * sum_g |S_g - mean of the rows U_i in group g|^2, over nonempty groups.
class GroupMeanTerm : public Term {
 public:
  /// S and U are the factors at `mean_factor_index` and `grouped_factor_index`. `groups[i]` is the
  /// group of row i of U, which is a row index of S, or -1 for no group.
  GroupMeanTerm(int mean_factor_index, int grouped_factor_index, std::vector<Index> groups,
                double weight)
      : Term({mean_factor_index, grouped_factor_index}, weight), groups_(std::move(groups)) {}

  double compute_squared_error(Executor&, const Factors& factors) override {
    return compute_residuals(factors).squaredNorm();
  }

  /// The term couples the rows of U within a group. For U it is replaced by Jensen's upper bound,
  /// which is separable and tight at the current point, so an update still decreases the objective.
  void accumulate_equations(Executor&, const Factors& factors, int mode, ProximalDamping,
                            NormalEquations& equations) override {
    const Eigen::MatrixXd residuals = compute_residuals(factors);
    const Eigen::MatrixXd& rows = get_factor(factors, mode).rows;
    const bool is_mean_mode = mode == kMeanMode;
    for (Index i = 0; i < rows.cols(); ++i) {
      const Index group = is_mean_mode ? i : groups_[i];
      if (group < 0 || group_sizes_[group] == 0) continue;
      const double row_weight = is_mean_mode ? weight() : weight() / group_sizes_[group];
      equations.diagonal[i] += row_weight;
      equations.right_hand_side.col(i) +=
          row_weight * (rows.col(i) + (is_mean_mode ? -1.0 : 1.0) * residuals.col(group));
    }
  }

 private:
  static constexpr int kMeanMode = 0, kGroupedMode = 1;

  /// Returns S_g minus the mean of group g in column g, or zero for an empty group. Also sets
  /// `group_sizes_`.
  Eigen::MatrixXd compute_residuals(const Factors& factors) {
    const Eigen::MatrixXd& means = get_factor(factors, kMeanMode).rows;
    const Eigen::MatrixXd& rows = get_factor(factors, kGroupedMode).rows;
    Eigen::MatrixXd sums = Eigen::MatrixXd::Zero(means.rows(), means.cols());
    group_sizes_.setZero(means.cols());
    for (Index i = 0; i < rows.cols(); ++i) {
      if (groups_[i] < 0) continue;
      sums.col(groups_[i]) += means.col(groups_[i]) - rows.col(i);
      ++group_sizes_[groups_[i]];
    }
    return sums * group_sizes_.cwiseMax(1).cwiseInverse().asDiagonal();
  }

  std::vector<Index> groups_;
  Eigen::VectorXd group_sizes_;
};

}  // namespace schatten::factor::cp
