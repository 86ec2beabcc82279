#include "convex/sparse/deflated_eigensolver.hpp"

#include <cmath>

#include "base/matrix/dense_matrix.hpp"
#include "convex/sparse/options.hpp"

namespace schatten::convex::sparse {
namespace {

using Eigen::MatrixXd, Eigen::VectorXd;

constexpr EigensolverOptions kOptions;

/// Returns the descending eigenvalues, and overwrites `symmetric`: with the eigenvectors if
/// `compute_vectors`.
VectorXd compute_eigenvalues(Executor& executor, MatrixXd& symmetric, bool compute_vectors) {
  VectorXd values(symmetric.rows());
  if (values.size() > 0) {
    decompose_symmetric(make_map(symmetric), make_map(values), executor.create_scratch(),
                        compute_vectors);
  }
  return values;
}

void orthonormalize_by_qr(Executor& executor, MatrixXd& x) {
  lapack::orthonormalize(x.rows(), x.cols(), x.data(), executor.create_scratch());
}

/// Orthonormalizes `x` at the cost of matrix products. Linearly dependent columns become amplified
/// rounding errors, which a second call makes orthonormal.
void orthonormalize_by_gram(Executor& executor, MatrixXd& x) {
  x.array().rowwise() /= x.colwise().norm().array().max(std::numeric_limits<double>::min()).eval();
  MatrixXd gram = x.transpose() * x;
  const VectorXd values = compute_eigenvalues(executor, gram, true);
  if (values.minCoeff() < kOptions.min_gram_eigenvalue) return orthonormalize_by_qr(executor, x);
  x *= gram * values.cwiseSqrt().cwiseInverse().asDiagonal();
}

void project_out_basis(const TallMatrix& basis, MatrixXd& x) {
  if (basis.cols() > 0) x.noalias() -= basis * (basis.transpose() * x).eval();
}

DeflatedEigenpairs decompose_dense_gram(Executor& executor, MatrixXd gram, const TallMatrix& basis,
                                        Index vector_count) {
  MatrixXd deflated = gram;
  project_out_basis(basis, deflated);
  deflated.transposeInPlace();
  project_out_basis(basis, deflated);
  const VectorXd values = compute_eigenvalues(executor, deflated, true);
  vector_count = select_min(vector_count, gram.rows() - basis.cols());
  return {deflated.leftCols(vector_count), values.head(vector_count).cwiseMax(0),
          basis.cols() > 0 ? compute_eigenvalues(executor, gram, false)[0] : values[0]};
}

/// Bounds the largest eigenvalue of G, given the bound b = `deflated_bound` on the complement of
/// the subspace. In those two spaces G = [A, E'; E, B], which is at most [A, E'; E, b I].
double bound_max_eigenvalue(Executor& executor, const DeflationSubspace& subspace,
                            double deflated_bound) {
  const Index rank = subspace.basis.cols();
  if (rank == 0) return deflated_bound;
  MatrixXd coupling = subspace.gram_image;
  project_out_basis(subspace.basis, coupling);
  MatrixXd right_vectors = coupling.transpose() * coupling;
  const VectorXd singular_values =
      compute_eigenvalues(executor, right_vectors, true).cwiseMax(0).cwiseSqrt();
  MatrixXd bound = MatrixXd::Zero(2 * rank, 2 * rank);
  bound.topLeftCorner(rank, rank) = subspace.basis.transpose() * subspace.gram_image;
  bound.bottomLeftCorner(rank, rank) = singular_values.asDiagonal() * right_vectors.transpose();
  bound.diagonal().tail(rank).setConstant(deflated_bound);
  return compute_eigenvalues(executor, bound, false)[0];
}

/// `ritz_value` and `upper_estimate` are for the largest deflated eigenvalue.
bool is_converged(const EigenRequirements& requirements, int iteration_count, Index mode_length,
                  double ritz_value, double upper_estimate) {
  if (iteration_count < kOptions.min_iterations) return false;
  const double threshold = requirements.threshold, error = upper_estimate - ritz_value;
  const double margin = 1 - upper_estimate / threshold;
  const bool is_accurate = error <= requirements.tolerance * select_max(ritz_value, threshold);
  if (!requirements.is_for_certificate) {
    return is_accurate || margin > 0 || error < ritz_value - threshold ||
           iteration_count >= kOptions.max_estimate_iterations;
  }
  // An iteration amplifies an eigenvector whose eigenvalue exceeds the others by a fraction m by
  // the factor exp(2 sqrt(m)).
  const double log_amplification = std::log(std::sqrt(mode_length) / kOptions.min_initial_overlap);
  return iteration_count >= kOptions.max_certificate_iterations ||
         (is_accurate && iteration_count >= 2 * log_amplification) ||
         (margin > 0 && 2 * iteration_count * std::sqrt(margin) >= log_amplification);
}

/// The search space of LOBPCG, with the orthonormal basis [Ritz vectors, last step, residuals].
class SearchSpace {
 public:
  SearchSpace(Executor& executor, const FibreIndex& fibres, const double* x,
              const MatrixXd& deflation_basis, Index block_size)
      : executor_(executor),
        fibres_(fibres),
        x_(x),
        deflation_basis_(deflation_basis),
        block_size_(block_size),
        basis_(fibres.length, 3 * block_size),
        image_(fibres.length, 3 * block_size) {}

  /// Orthonormalizes `block` against the deflation subspace and the basis, and appends it.
  void append_block(MatrixXd block) {
    for (int pass = 0; pass < 2; ++pass) {
      project_out_basis(deflation_basis_, block);
      project_out_basis(basis_.leftCols(dimension_), block);
      orthonormalize_by_gram(executor_, block);
    }
    basis_.middleCols(dimension_, block_size_) = block;
    block = compute_gram_product(executor_, fibres_, x_, x_, block);
    project_out_basis(deflation_basis_, block);
    image_.middleCols(dimension_, block_size_) = block;
    dimension_ += block_size_;
  }

  /// Shrinks the basis to the leading Ritz vectors and the last step, and returns the Ritz values.
  VectorXd apply_rayleigh_ritz() {
    MatrixXd vectors = basis_.leftCols(dimension_).transpose() * image_.leftCols(dimension_);
    const VectorXd values = compute_eigenvalues(executor_, vectors, true).head(block_size_);
    MatrixXd kept(dimension_, select_min(dimension_, 2 * block_size_));
    kept.rightCols(block_size_).setIdentity();
    kept.leftCols(block_size_) = vectors.leftCols(block_size_);
    orthonormalize_by_qr(executor_, kept);
    basis_.leftCols(kept.cols()) = (basis_.leftCols(dimension_) * kept).eval();
    image_.leftCols(kept.cols()) = (image_.leftCols(dimension_) * kept).eval();
    dimension_ = kept.cols();
    return values;
  }

  MatrixXd get_ritz_vectors() const { return basis_.leftCols(block_size_); }

  MatrixXd compute_residuals(const VectorXd& ritz_values) const {
    return image_.leftCols(block_size_) - basis_.leftCols(block_size_) * ritz_values.asDiagonal();
  }

 private:
  Executor& executor_;
  const FibreIndex& fibres_;
  const double* x_;
  const MatrixXd& deflation_basis_;
  const Index block_size_;
  MatrixXd basis_, image_;  // `image_` is the deflated G times `basis_`
  Index dimension_ = 0;
};

/// The `max_eigenvalue` of the result is that of the deflated matrix.
DeflatedEigenpairs run_lobpcg(Executor& executor, const FibreIndex& fibres, const double* x,
                              const MatrixXd& deflation_basis, const TallMatrix& initial_vectors,
                              const EigenRequirements& requirements) {
  const Index block_size = requirements.vector_count;
  MatrixXd block(fibres.length, block_size);
  fill_random(make_map(block), requirements.seed);
  const Index given_count =
      select_min(initial_vectors.cols(), block_size - kOptions.random_vector_count);
  if (given_count > 0) block.leftCols(given_count) = initial_vectors.leftCols(given_count);

  SearchSpace space(executor, fibres, x, deflation_basis, block_size);
  for (int iteration_count = 1;; ++iteration_count) {
    space.append_block(std::move(block));
    const VectorXd values = space.apply_rayleigh_ritz();
    block = space.compute_residuals(values);
    const double upper_estimate = values[0] + kOptions.residual_norm_count * block.col(0).norm();
    if (upper_estimate <= 0 ||
        is_converged(requirements, iteration_count, fibres.length, values[0], upper_estimate)) {
      return {.vectors = space.get_ritz_vectors(),
              .values = values.cwiseMax(0),
              .max_eigenvalue = select_max(upper_estimate, 0.0),
              .is_estimate = true};
    }
  }
}

}  // namespace

DeflatedEigenpairs compute_deflated_eigenpairs(Executor& executor, const FibreIndex& fibres,
                                               const double* x, const DeflationSubspace& subspace,
                                               const TallMatrix& initial_vectors,
                                               const EigenRequirements& requirements) {
  // LOBPCG needs a complement that is larger than its three blocks.
  const Index min_lobpcg_length = subspace.basis.cols() + 4 * requirements.vector_count;
  if (fibres.length <= select_max(kOptions.max_dense_length, min_lobpcg_length)) {
    return decompose_dense_gram(executor, compute_gram_matrix(executor, fibres, x), subspace.basis,
                                requirements.vector_count);
  }
  DeflatedEigenpairs result =
      run_lobpcg(executor, fibres, x, subspace.basis, initial_vectors, requirements);
  result.max_eigenvalue = bound_max_eigenvalue(executor, subspace, result.max_eigenvalue);
  return result;
}

}  // namespace schatten::convex::sparse
