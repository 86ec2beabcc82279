// Each slice is one task, which copies it to a column-major matrix. The columns of a complex slice
// have interleaved parts, so that embeddings (base/matrix/complex_embedding.hpp) multiply them.
#include "backend/cpu/slice_kernels.hpp"

#include <numeric>

#include "backend/cpu/batched_eigensolver.hpp"
#include "backend/cpu/elementwise.hpp"
#include "base/matrix/complex_embedding.hpp"
#include "base/matrix/gemm.hpp"

namespace schatten::backend::cpu {
namespace {

template <class T>
using Matrix = Eigen::Map<DynamicMatrix<T>>;

/// The flops of a slice's decomposition for each entry and row, used only for scheduling.
constexpr double kDecompositionCost = 30;
/// `decompose_hermitian_batch` is faster than LAPACK for at least this many matrices. Beyond this
/// order, its workspace exceeds the caches.
constexpr Index kMinBatchSize = 4, kMaxBatchedOrder = 320;
/// The largest singular value of a typical slice, in thresholds. If float32 is inadequate for that,
/// it is not tried.
constexpr double kTypicalLargestValue = 10;

/// Calls `visit(entry, value, part)` for each scalar of the slice at `first` and of `matrix`.
template <class Entry, class T, class Visit>
void for_each_scalar(Entry* first, const SliceBatch& batch, Matrix<T> matrix, Visit visit) {
  const Index part_count = matrix.rows() / batch.rows;
  for (Index part = 0; part < part_count; ++part) {
    for (Index j = 0; j < batch.cols; ++j) {
      Entry* entries = first + j * batch.col_stride + part;
      T* column = &matrix(part, j);
      for (Index i = 0; i < batch.rows; ++i) {
        visit(entries[i * batch.row_stride], column[i * part_count], part);
      }
    }
  }
}

/// Sets `values`, and sets `basis` to the left singular vectors if `compute_vectors`.
void decompose_by_gram(MatrixMap x, Field field, bool compute_vectors, MatrixMap basis,
                       VectorMap values, Scratch scratch) {
  basis.setZero();
  add_outer_product<double>(x, basis);
  if (field == Field::complex) basis.triangularView<Eigen::StrictlyUpper>() = basis.transpose();
  fold_to_embedding(basis, field);
  decompose_hermitian(basis, values, field, scratch, compute_vectors);
  values = values.cwiseMax(0).cwiseSqrt();
}

void decompose_accurately(MatrixMap x, Field field, bool compute_vectors, MatrixMap basis,
                          VectorMap values, Scratch scratch) {
  MatrixMap copy = allocate_matrix(scratch, x.rows(), x.cols());
  copy = x;
  double* u = compute_vectors ? basis.data() : nullptr;
  if (field == Field::complex) {
    lapack::zgesdd(values.size(), x.cols(), copy.data(), values.data(), u, scratch);
    if (u) complete_embedding(basis, field);
  } else {
    double* vt = u ? scratch.allocate_array<double>(x.size()) : nullptr;
    lapack::gesdd(x.rows(), x.cols(), copy.data(), values.data(), u, vt, scratch);
  }
}

/// Sets `gram`, of shape (x.rows(), order), to the input of `decompose_hermitian_batch`.
void compute_interleaved_gram(Matrix<float> x, Matrix<float> gram, Scratch scratch) {
  const bool is_complex = gram.rows() > gram.cols();
  Matrix<float> product = is_complex ? allocate_matrix<float>(scratch, x.rows(), x.rows()) : gram;
  product.setZero();
  add_outer_product<float>(x, product);
  for (Index j = 0; is_complex && j < x.rows(); j += 2) {
    for (Index i = j; i < x.rows(); i += 2) {
      gram(i, j / 2) = product(i, j) + product(i + 1, j + 1);
      gram(i + 1, j / 2) = i > j ? product(i + 1, j) - product(i, j + 1) : 0;
    }
  }
}

/// Converts one result of `decompose_hermitian_batch` to that of `decompose_by_gram`.
void sort_eigenpairs(Matrix<float> vectors, const float* eigenvalues, Field field, MatrixMap basis,
                     VectorMap values, Scratch scratch) {
  const std::span indices(scratch.allocate_array<Index>(values.size()), values.size());
  std::iota(indices.begin(), indices.end(), 0);
  std::ranges::sort(indices, {}, [=](Index i) { return std::pair(-eigenvalues[i], i); });
  for (Index j = 0; j < values.size(); ++j) {
    values[j] = std::sqrt(select_max(eigenvalues[indices[j]], 0.0f));
    convert_values(&vectors(0, indices[j]), basis.rows(), &basis(0, j * get_part_count(field)));
  }
  complete_embedding(basis, field);
}

/// Sets `out` to U diag(max(1 - threshold / values, 0)) U' x.
template <class T>
void apply_threshold(Matrix<T> x, MatrixMap basis, VectorMap values, double threshold,
                     Matrix<T> out, Scratch scratch) {
  const Index rows = x.rows(), part_count = rows / values.size();
  const Index rank = part_count * (values.array() > threshold).count();
  if (rank == 0) return void(out.setZero());
  // The factor F has F F' = U diag(gains) U'.
  Matrix<T> factor = allocate_matrix<T>(scratch, rows, rank);
  for (Index j = 0; j < rank; ++j) {
    factor.col(j) = (std::sqrt(1 - threshold / values[j / part_count]) * basis.col(j)).cast<T>();
  }
  const MatrixView<T> transposed = MatrixView<T>(factor).transpose();
  if (2 * rank * x.cols() <= rows * (rank + x.cols())) {
    Matrix<T> coefficients = allocate_matrix<T>(scratch, rank, x.cols());
    multiply_matrices<T>(transposed, x, coefficients);
    return multiply_matrices<T>(factor, coefficients, out);
  }
  Matrix<T> product = allocate_matrix<T>(scratch, rows, rows);
  multiply_matrices<T>(factor, transposed, product);
  multiply_matrices<T>(product, x, out);
}

/// Returns a copy of slice `k` with entries of type T.
template <class T>
Matrix<T> read_slice(const Tensor& tensor, const SliceBatch& batch, Index k, Scratch& scratch) {
  Matrix<T> x =
      allocate_matrix<T>(scratch, batch.rows * get_part_count(tensor.shape().field()), batch.cols);
  dispatch_scalar_type(tensor.scalar_type(), [&]<class Entry>(Entry) {
    for_each_scalar(tensor.data<Entry>() + batch.slices[k].offset, batch, x,
                    [](Entry from, T& to, Index) { to = T(from); });
  });
  return x;
}

struct SliceThresholder {
  const Tensor& tensor;
  const SliceBatch& batch;
  double threshold, max_error;
  MatrixMap all_values;
  Field field = tensor.shape().field();
  Index rows = batch.rows * get_part_count(field);

  VectorMap get_values(Index k) { return {&all_values(0, k), batch.rows}; }

  /// The eigenvalues of a Gram matrix have an error of about one roundoff of the largest.
  bool is_gram_adequate(double largest_value, ScalarType scalar_type) const {
    return get_unit_roundoff(scalar_type) * largest_value * largest_value <= max_error * threshold;
  }

  template <class T>
  void write_thresholded_slice(Index k, Matrix<T> x, MatrixMap basis, Scratch scratch) {
    Matrix<T> out = allocate_matrix<T>(scratch, rows, batch.cols);
    apply_threshold<T>(x, basis, get_values(k), threshold, out, scratch);
    const SliceOffsets& slice = batch.slices[k];
    dispatch_scalar_type(tensor.scalar_type(), [&]<class Entry>(Entry) {
      Entry* data = tensor.data<Entry>();
      for_each_scalar(data + slice.offset, batch, out,
                      [](Entry& to, T from, Index) { to = Entry(from); });
      if (slice.conjugate_offset < 0) return;
      for_each_scalar(data + slice.conjugate_offset, batch, out,
                      [](Entry& to, T from, Index part) { to = Entry(part == 0 ? from : -from); });
    });
  }

  void threshold_in_float64(Index k, Scratch scratch) {
    MatrixMap x = read_slice<double>(tensor, batch, k, scratch),
              basis = allocate_matrix(scratch, rows, rows);
    decompose_by_gram(x, field, true, basis, get_values(k), scratch);
    if (!is_gram_adequate(all_values(0, k), ScalarType::float64)) {
      decompose_accurately(x, field, true, basis, get_values(k), scratch);
    }
    write_thresholded_slice<double>(k, x, basis, scratch);
  }

  /// Thresholds the slices [first, first + count) together, as far as float32 is adequate.
  void threshold_group(Index first, std::size_t count, Scratch scratch) {
    float *slices[kEigensolverBatchSize], *grams[kEigensolverBatchSize],
        *values[kEigensolverBatchSize];
    for (std::size_t i = 0; i < count; ++i) {
      Matrix<float> x = read_slice<float>(tensor, batch, first + i, scratch),
                    gram = allocate_matrix<float>(scratch, rows, batch.rows);
      slices[i] = x.data(), grams[i] = gram.data(),
      values[i] = scratch.allocate_array<float>(batch.rows);
      compute_interleaved_gram(x, gram, scratch);
    }
    const bool has_converged =
        decompose_hermitian_batch({grams, count}, {values, count}, batch.rows, field, scratch);
    MatrixMap basis = allocate_matrix(scratch, rows, rows);
    for (std::size_t i = 0; i < count; ++i) {
      const Index k = first + i;
      if (has_converged)
        sort_eigenpairs({grams[i], rows, batch.rows}, values[i], field, basis, get_values(k),
                        scratch);
      if (has_converged && is_gram_adequate(all_values(0, k), ScalarType::float32)) {
        write_thresholded_slice<float>(k, {slices[i], rows, batch.cols}, basis, scratch);
      } else {
        threshold_in_float64(k, scratch);
      }
    }
  }
};

}  // namespace

void CpuSliceKernels::compute_slice_values(const Tensor& x, const SliceBatch& batch,
                                           SliceSvdMethod method, MatrixMap values) {
  const auto decompose =
      method == SliceSvdMethod::accurate ? decompose_accurately : decompose_by_gram;
  const double cost = kDecompositionCost * x.size() * batch.rows;
  context_.run_tasks(std::ssize(batch.slices), cost, [&](Index k, Scratch scratch) {
    const MatrixMap slice = read_slice<double>(x, batch, k, scratch),
                    workspace = allocate_matrix(scratch, slice.rows(), slice.rows());
    decompose(slice, x.shape().field(), false, workspace, {&values(0, k), batch.rows}, scratch);
  });
}

void CpuSliceKernels::threshold_slices(const Tensor& x, const SliceBatch& batch, double threshold,
                                       double max_error, MatrixMap values) {
  SliceThresholder thresholder{x, batch, threshold, max_error, values};
  const Index count = std::ssize(batch.slices), thread_count = context_.thread_count();
  const Index group_count = thread_count * ceil_div(count, thread_count * kEigensolverBatchSize);
  const bool is_batched =
      count >= kMinBatchSize * group_count && batch.rows <= kMaxBatchedOrder &&
      thresholder.is_gram_adequate(kTypicalLargestValue * threshold, ScalarType::float32);
  const double cost = kDecompositionCost * x.size() * batch.rows;
  context_.run_tasks(
      is_batched ? group_count : count, cost, [&](Index task, const Scratch& scratch) {
        if (!is_batched) return thresholder.threshold_in_float64(task, scratch);
        const Index first = count * task / group_count;
        thresholder.threshold_group(first, count * (task + 1) / group_count - first, scratch);
      });
}

void CpuSliceKernels::convert_field(const Tensor& from, const Tensor& to) {
  dispatch_scalar_type(from.scalar_type(), [&]<class T>(T) {
    const T* x = from.data<T>();
    T* y = to.data<T>();
    if (from.shape().is_complex()) {
      return for_each_element(context_, to.size(), [=](Index i) { y[i] = x[2 * i]; });
    }
    for_each_element(context_, from.size(), [=](Index i) { y[2 * i] = x[i], y[2 * i + 1] = 0; });
  });
}

}  // namespace schatten::backend::cpu
