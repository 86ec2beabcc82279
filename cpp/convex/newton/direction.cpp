// With g the elementwise inverse of I + D_1 (+) ... (+) D_K, changes X_k of the D_k change the
// residual by -C, where C = g (R x_1 X_1 + ... + R x_K X_K). So the Newton equations are
//
//     C R' + R C' + curvature(X_k) = R R' - threshold^2 I    in the unfolding of every mode,
//
// where `curvature` is the second-order cost of rotating the range of D_k into its null space.
#include "convex/newton/direction.hpp"

#include "convex/newton/options.hpp"
#include "linalg/conjugate_gradient.hpp"
#include "linalg/nonnegative_least_squares.hpp"

namespace schatten::convex::newton {
namespace {

using backend::CrossProductTask;
using backend::OuterSumOperation;
using Eigen::all;
using Eigen::MatrixXd;
using Eigen::VectorXd;

/// One tangent vector for each mode, stored as in `Tangent`.
using TangentVector = std::vector<MatrixXd>;

constexpr DirectionOptions kOptions;
constexpr double kMinDiagonal = 1e-300;  // keeps the inverse of a diagonal finite

/// `NewtonKernels::apply_symmetric_columns` for the split mode, without accumulation.
void apply_split_symmetric_columns(Executor& executor, const Tensor& x,
                                   const MatrixXd& half_columns, const Tensor& out) {
  const MatrixXd identity = MatrixXd::Identity(half_columns.rows(), half_columns.cols());
  MatrixXd left(half_columns.rows(), 2 * half_columns.cols()), right(left.rows(), left.cols());
  left << half_columns, identity;
  right << identity, half_columns;
  backend::ModeOperator mode_operator;
  mode_operator.set_product(left, right, /*shifted=*/false, out.scalar_type(),
                            executor.create_scratch());
  executor.mode().apply_mode_operator(x, Unfolding::from_mode(x.shape(), 0), mode_operator, out);
}

/// Multiplies the component of column j of `x` along null Gram eigenvector i by scales(i, j). The
/// last row of `scales` applies to the orthogonal complement of those eigenvectors.
MatrixXd scale_in_null_space(const Tangent& tangent, const MatrixXd& x, const MatrixXd& scales) {
  const MatrixXd& eigenvectors = tangent.null_gram_eigenvectors;
  const Index count = tangent.null_gram_eigenvalues.size();
  const MatrixXd coordinates = eigenvectors.transpose() * x;
  if (count == x.rows()) return eigenvectors * coordinates.cwiseProduct(scales.topRows(count));
  const MatrixXd differences = scales.topRows(count).rowwise() - scales.row(count);
  return eigenvectors * coordinates.cwiseProduct(differences) + x * scales.row(count).asDiagonal();
}

/// Diagonal terms of one mode's Hessian. Those for the null rows suit `scale_in_null_space`.
struct ModeDiagonals {
  MatrixXd active_inverse;  // of shape (rank, rank)
  MatrixXd null_inverse;
  MatrixXd curvature;
};

/// Returns the matrix that has entry (i, j) of `a` at every scalar of block (i, j) of an embedding.
MatrixXd repeat_for_blocks(const MatrixXd& a, Field field) {
  return MatrixXd::NullaryExpr(
      a.rows() * get_part_count(field), a.cols() * get_part_count(field),
      [&](Index i, Index j) { return a(i / get_part_count(field), j / get_part_count(field)); });
}

/// Entry (i, j) of `gain_products` is the inner product of pooled slice i of R^2 with slice j of g.
ModeDiagonals estimate_mode_diagonals(const Tangent& tangent, const MatrixXd& gain_products,
                                      double threshold) {
  const std::vector<Index>& active = tangent.active_indices;
  const VectorXd& leading_values = tangent.null_gram_eigenvalues;
  ModeDiagonals result;
  const MatrixXd active_block = gain_products(active, active);
  result.active_inverse =
      (active_block + active_block.transpose()).cwiseMax(kMinDiagonal).cwiseInverse();

  VectorXd gram_values(leading_values.size() + 1);
  gram_values << leading_values, tangent.null_gram_tail_mean;
  const VectorXd slack = (threshold * threshold - gram_values.array()).max(0.0);
  result.curvature = slack * tangent.active_eigenvalues.cwiseInverse().transpose();
  MatrixXd diagonal = result.curvature;
  if (!tangent.null_indices.empty()) {
    const auto first = tangent.null_indices.begin();
    const std::vector<Index> pooled_null(first, first + gain_products.cols() - tangent.rank());
    const Index tail_count = std::ssize(tangent.null_indices) - leading_values.size();
    const double trace = leading_values.sum() + tail_count * tangent.null_gram_tail_mean;
    if (trace > 0) {
      diagonal += gram_values * gain_products(pooled_null, active).colwise().sum() / trace;
    }
    diagonal.rowwise() += gain_products.col(pooled_null[0])(active).transpose();
  }
  result.null_inverse = diagonal.cwiseMax(kMinDiagonal).cwiseInverse();
  return result;
}

/// The Hessian on the tangent spaces, with its preconditioner and inner product.
class Hessian {
 public:
  Hessian(Executor& executor, const LinearizationPoint& point, Tensor pooled_energy,
          const std::vector<Tangent>& tangents, Tensor& workspace)
      : executor_(executor),
        eigenvalues_(point.eigenvalues),
        tangents_(tangents),
        field_(point.residual.shape().field()),
        part_count_(get_part_count(field_)),
        diagonals_(tangents.size()) {
    double largest_eigenvalue = 0;
    for (int k = 0; k < std::ssize(tangents); ++k) {
      if (tangents[k].rank() == 0) continue;
      tasks_.push_back({k, tangents[k].active_indices.back() / part_count_ + 1});
      largest_eigenvalue =
          select_max(largest_eigenvalue, tangents[k].active_eigenvalues.maxCoeff());
    }
    estimate_diagonals(std::move(pooled_energy), point.thresholds);
    factorize_eigenvalue_hessian(point.eigenvalue_hessian);
    prepare_tensors(point.residual, largest_eigenvalue, workspace);
  }

  TangentVector multiply_vector(const TangentVector& x) {
    compute_residual_change(x);
    executor_.mode().compute_cross_products(residual_change_, residual_, true, tasks_);
    TangentVector result = x;
    for (const CrossProductTask& task : tasks_) {
      const int k = task.mode;
      const Tangent& tangent = tangents_[k];
      result[k] = task.result(all, tangent.active_indices);
      result[k](tangent.null_indices, all) +=
          scale_in_null_space(tangent, x[k](tangent.null_indices, all), diagonals_[k].curvature);
    }
    return result;
  }

  /// Divides by the Hessian's diagonal, except in the eigenvalues, whose block is inverted exactly.
  TangentVector apply_preconditioner(const TangentVector& x) {
    VectorXd eigenvalue_part(eigenvalue_cholesky_.rows());
    Index offset = 0;
    for (const CrossProductTask& task : tasks_) {
      const Tangent& tangent = tangents_[task.mode];
      for (Index j = 0; j < tangent.rank(); j += part_count_) {
        eigenvalue_part[offset++] = x[task.mode](tangent.active_indices[j], j) / 2;
      }
    }
    linalg::solve_cholesky(make_map(eigenvalue_cholesky_), make_map(eigenvalue_part));
    TangentVector result = x;
    offset = 0;
    for (const CrossProductTask& task : tasks_) {
      const int k = task.mode;
      const Tangent& tangent = tangents_[k];
      const std::vector<Index>& active = tangent.active_indices;
      result[k](active, all) = x[k](active, all).cwiseProduct(diagonals_[k].active_inverse);
      result[k](tangent.null_indices, all) =
          scale_in_null_space(tangent, x[k](tangent.null_indices, all), diagonals_[k].null_inverse);
      for (Index j = 0; j < tangent.rank(); ++j) {
        result[k](active[j], j) = eigenvalue_part[offset + j / part_count_];
      }
      offset += tangent.rank() / part_count_;
    }
    return result;
  }

  /// Returns the inner product of the symmetric matrices, in which the null rows appear twice.
  double compute_inner_product(const TangentVector& x, const TangentVector& y) const {
    double total = 0;
    for (const CrossProductTask& task : tasks_) {
      const VectorXd row_sums = x[task.mode].cwiseProduct(y[task.mode]).rowwise().sum();
      total += row_sums.sum() + row_sums(tangents_[task.mode].null_indices).sum();
    }
    return total;
  }

 private:
  void estimate_diagonals(Tensor energy, std::span<const double> thresholds) {
    backend::NewtonKernels& kernels = executor_.newton();
    const Tensor gain = executor_.allocate_tensor(energy.shape(), energy.scalar_type());
    kernels.apply_outer_weights(energy, eigenvalues_, OuterSumOperation::reciprocal, gain);
    kernels.apply_outer_weights(energy, eigenvalues_, OuterSumOperation::divide_squared, energy);
    std::vector<CrossProductTask> pooled_tasks;
    for (const CrossProductTask& task : tasks_) {
      pooled_tasks.push_back({task.mode, energy.shape()[task.mode]});
    }
    executor_.mode().compute_cross_products(energy, gain, false, pooled_tasks);
    for (const CrossProductTask& task : pooled_tasks) {
      const int k = task.mode;
      diagonals_[k] = estimate_mode_diagonals(tangents_[k], repeat_for_blocks(task.result, field_),
                                              thresholds[k]);
    }
  }

  /// Uses only the diagonal if the damped block is not positive definite.
  void factorize_eigenvalue_hessian(const MatrixXd& hessian) {
    std::vector<Index> active;
    Index offset = 0;
    for (const Tangent& tangent : tangents_) {
      for (Index index : tangent.active_indices) {
        if (index % part_count_ == 0) active.push_back((offset + index) / part_count_);
      }
      offset += tangent.eigenvalue_count;
    }
    eigenvalue_cholesky_ = hessian(active, active);
    eigenvalue_cholesky_.diagonal() *= 1 + kOptions.damping;
    if (!lapack::potrf(eigenvalue_cholesky_.rows(), eigenvalue_cholesky_.data())) {
      eigenvalue_cholesky_ =
          hessian.diagonal()(active).cwiseMax(kMinDiagonal).cwiseSqrt().asDiagonal();
    }
  }

  /// If float32 is accurate enough, a float64 workspace holds both R and C in float32.
  void prepare_tensors(const Tensor& residual, double largest_eigenvalue, Tensor& workspace) {
    if (!workspace) workspace = executor_.allocate_tensor(residual.shape(), residual.scalar_type());
    if (residual.scalar_type() == ScalarType::float32 ||
        largest_eigenvalue >= kOptions.max_float32_eigenvalue) {
      residual_ = residual;
      residual_change_ = workspace;
      return;
    }
    const std::array<Tensor, 2> views = executor_.newton().create_float32_views(workspace);
    residual_ = views[0];
    residual_change_ = views[1];
    executor_.vector().copy_strided(residual_, StridedView(residual));
  }

  /// Sets `residual_change_` to C.
  void compute_residual_change(const TangentVector& x) {
    backend::NewtonKernels& kernels = executor_.newton();
    for (const CrossProductTask& task : tasks_) {
      const std::vector<Index>& active = tangents_[task.mode].active_indices;
      MatrixXd half_columns = MatrixXd::Zero(x[task.mode].rows(), task.width * part_count_);
      half_columns(all, active) = x[task.mode];
      half_columns(active, all) *= 0.5;
      if (task.mode == 0 && residual_.shape().is_split()) {
        apply_split_symmetric_columns(executor_, residual_, half_columns, residual_change_);
      } else {
        const bool accumulate = task.mode != tasks_.front().mode;
        kernels.apply_symmetric_columns(residual_, task.mode, half_columns, accumulate,
                                        residual_change_);
      }
    }
    kernels.apply_outer_weights(residual_change_, eigenvalues_, OuterSumOperation::divide,
                                residual_change_);
  }

  Executor& executor_;
  const ModeEigenvalues& eigenvalues_;
  const std::vector<Tangent>& tangents_;
  Field field_;
  Index part_count_;
  std::vector<ModeDiagonals> diagonals_;
  std::vector<CrossProductTask> tasks_;  // one for each mode of positive rank
  MatrixXd eigenvalue_cholesky_;         // of the Hessian in the positive eigenvalues
  Tensor residual_, residual_change_;    // R and C
};

/// The Newton equations as a `linalg::ConjugateGradientSystem`, whose solution is `Tangent::step`.
class NewtonEquations {
 public:
  NewtonEquations(Hessian& hessian, std::vector<Tangent>& tangents)
      : hessian_(hessian), tangents_(tangents) {}

  double initialize_direction() {
    for (const Tangent& tangent : tangents_) {
      MatrixXd& right_hand_side = residual_.emplace_back(tangent.residual_gram);
      // The diagonal is the gradient in the eigenvalues, which their fit has made zero.
      for (Index j = 0; j < tangent.rank(); ++j) right_hand_side(tangent.active_indices[j], j) = 0;
    }
    direction_ = hessian_.apply_preconditioner(residual_);
    return hessian_.compute_inner_product(residual_, direction_);
  }

  double compute_curvature() {
    product_ = hessian_.multiply_vector(direction_);
    return hessian_.compute_inner_product(direction_, product_);
  }

  double update_solution(double step_length) {
    for (std::size_t k = 0; k < tangents_.size(); ++k) {
      tangents_[k].step += step_length * direction_[k];
      residual_[k] -= step_length * product_[k];
    }
    preconditioned_ = hessian_.apply_preconditioner(residual_);
    return hessian_.compute_inner_product(residual_, preconditioned_);
  }

  void update_direction(double beta) {
    for (std::size_t k = 0; k < tangents_.size(); ++k) {
      direction_[k] = preconditioned_[k] + beta * direction_[k];
    }
  }

 private:
  Hessian& hessian_;
  std::vector<Tangent>& tangents_;
  TangentVector residual_, preconditioned_, direction_, product_;
};

}  // namespace

void compute_newton_direction(Executor& executor, const LinearizationPoint& point,
                              Tensor pooled_energy, std::vector<Tangent>& tangents,
                              Tensor& workspace) {
  Hessian hessian(executor, point, std::move(pooled_energy), tangents, workspace);
  NewtonEquations equations(hessian, tangents);
  linalg::solve_conjugate_gradient(equations, {.max_iterations = kOptions.max_iterations,
                                               .relative_tolerance = kOptions.relative_tolerance});
}

}  // namespace schatten::convex::newton
