#include "backend/cpu/mode_product.hpp"

#include "backend/cpu/elementwise.hpp"
#include "backend/cpu/row_redistribution.hpp"
#include "base/matrix/complex_embedding.hpp"
#include "base/matrix/gemm.hpp"

namespace schatten::backend::cpu {

namespace {

template <class T>
void apply_to_matrix(const ModeOperator& mode_operator, MatrixView<T> x, MatrixView<T> out,
                     Scratch scratch) {
  const auto& [outer, inner] = mode_operator.factors<T>();
  const bool row_major = x.row_major;
  const auto get_fastest_view = [&](const ModeOperator::Factor<T>& factor) {
    return factor.get_view(
        should_use_row_major(factor.original.rows(), factor.original.cols(), row_major));
  };
  if (mode_operator.is_dense()) {
    if (x.data != out.data) return multiply_matrices(get_fastest_view(outer), x, out);
    const auto saved = MatrixView<T>::allocate(scratch, x.rows, x.cols, row_major);
    copy_matrix(x, saved);
    return multiply_matrices(outer.get_view(row_major), saved, out);
  }
  const auto coefficients =
      MatrixView<T>::allocate(scratch, mode_operator.rank(), x.cols, row_major);
  multiply_matrices(get_fastest_view(inner), x, coefficients);
  if (mode_operator.is_shifted()) copy_matrix(x, out);
  if (mode_operator.rank() > 0 || !mode_operator.is_shifted())
    multiply_matrices(outer.get_view(row_major), coefficients, out, 1,
                      mode_operator.is_shifted() ? 1 : 0);
}

template <class T>
void apply_to_split_rows(ParallelContext& context, const ModeOperator& mode_operator,
                         const Tensor& x, Unfolding u, const Tensor& out) {
  const Index width = mode_operator.is_dense()
                          ? select_min(mode_operator.rows(), mode_operator.cols())
                          : mode_operator.rank();
  if (!is_projection_cheaper(x.shape(), u, width,
                             1 + double(mode_operator.rows()) / mode_operator.cols())) {
    return for_each_redistributed_block(
        context, {&x}, u, &out, [&](auto columns, const Tensor& result) {
          apply_mode_operator(context, columns[0], Unfolding::from_mode(columns[0].shape(), 0),
                              mode_operator, result);
        });
  }
  // A thin dense matrix is a product with the identity on its short side.
  const auto& [outer, inner] = mode_operator.factors<T>();
  ModeOperator::Factor<T> identity;
  if (mode_operator.is_dense()) identity.set(DynamicMatrix<double>::Identity(width, width));
  const ModeOperator::Factor<T>& first = !mode_operator.is_dense()                     ? inner
                                         : mode_operator.rows() < mode_operator.cols() ? outer
                                                                                       : identity;
  const ModeOperator::Factor<T>& second =
      mode_operator.is_dense() && mode_operator.rows() < mode_operator.cols() ? identity : outer;
  const Range rows = out.shape().get_local_part(mode_operator.rows());
  const MatrixView<T> local_factor = second.get_view(true).middle_rows(rows.first, rows.count);
  const bool is_shifted = !mode_operator.is_dense() && mode_operator.is_shifted();
  for_each_projected_tile<T>(
      context, x, u, first.get_view(true),
      [&](Index, Range tile, MatrixView<T> projected, const Scratch&) {
        const MatrixView<T> to =
            get_local_rows<T>(out, u.cols()).middle_cols(tile.first, tile.count);
        if (is_shifted)
          copy_matrix(get_local_rows<T>(x, u.cols()).middle_cols(tile.first, tile.count), to);
        if (width > 0 || !is_shifted)
          multiply_matrices(local_factor, projected, to, 1, is_shifted ? 1 : 0);
      });
}

/// Returns X right, for the unfolding X.
template <class T>
Eigen::MatrixXd multiply_unfolding_as(const Tensor& x, Unfolding global_unfolding,
                                      MatrixMap right) {
  const PartitionedShape& shape = x.shape();
  const Unfolding u = shape.get_local_unfolding(global_unfolding);
  const bool has_split_rows = shape.has_split_rows(global_unfolding);
  const Index first =
      shape.get_local_part(has_split_rows ? global_unfolding.n : global_unfolding.cols()).first;
  DynamicMatrix<T> vectors = right.cast<T>(),
                   image = DynamicMatrix<T>::Zero(global_unfolding.n, right.cols());
  const MatrixView<T> from(vectors.data() + (has_split_rows ? 0 : first), u.cols(), right.cols(),
                           global_unfolding.cols(), false);
  const MatrixView<T> to(image.data() + (has_split_rows ? first : 0), u.n, right.cols(),
                         global_unfolding.n, false);
  if (u.after == 1) {
    multiply_matrices(MatrixView<T>(x.data<T>(), u.n, u.before, u.n, false), from, to);
  } else {
    for (Index slab = 0; slab < u.before; ++slab) {
      const MatrixView<T> part(x.data<T>() + slab * u.group_size(), u.n, u.after, u.after, true);
      multiply_matrices(part, from.middle_rows(slab * u.after, u.after), to, 1, 1);
    }
  }
  shape.all_reduce_sum(image.data(), image.size());
  return image.template cast<double>();
}

/// Returns E(X M) for `right` = E(M). The product of X, as a real matrix with interleaved rows, and
/// the embedding of conj(M) has the interleaved rows of X M.
Eigen::MatrixXd multiply_complex_unfolding(const Tensor& x, Unfolding u, Eigen::MatrixXd right) {
  conjugate_embedding(make_map(right), Field::complex);
  const Eigen::MatrixXd parts = multiply_unfolding(x, {u.before, u.n, u.after}, make_map(right));
  Eigen::MatrixXd product(2 * u.n, right.cols());
  for (Index j = 0; j < right.cols(); j += 2) {
    MatrixMap(product.col(j).data(), 2, u.n) = parts.middleCols(j, 2).transpose();
  }
  complete_embedding(make_map(product), Field::complex);
  return product;
}

}  // namespace

template <class T>
void apply_to_tiles(const ModeOperator& mode_operator, const Tiling& tiling, Index first,
                    Index last, const T* x, T* out, const Scratch& scratch) {
  const Tiling result = tiling.with_rows(mode_operator.rows());
  for (Index tile = first; tile < last; ++tile) {
    Scratch local = scratch;
    const MatrixView<T> from = tiling.read_tile<T>(x, tile, local);
    const MatrixView<T> to = result.get_output_tile(out, tile, local);
    apply_to_matrix(mode_operator, from, to, local);
    result.write_tile(out, tile, to);
  }
}

template void apply_to_tiles(const ModeOperator&, const Tiling&, Index, Index, const float*, float*,
                             const Scratch&);
template void apply_to_tiles(const ModeOperator&, const Tiling&, Index, Index, const double*,
                             double*, const Scratch&);

void apply_mode_operator(ParallelContext& context, const Tensor& x, Unfolding unfolding,
                         const ModeOperator& mode_operator, const Tensor& out) {
  const Unfolding local_unfolding = x.shape().get_local_unfolding(unfolding);
  const Tiling tiling(local_unfolding);
  const double cost = mode_operator.cost() * local_unfolding.cols() + kEntryCost * x.size();
  dispatch_scalar_type(x.scalar_type(), [&]<class T>(T) {
    if (x.shape().has_split_rows(unfolding))
      return apply_to_split_rows<T>(context, mode_operator, x, unfolding, out);
    for_each_tile_range(
        context, tiling, cost, [&](Index first, Index last, const Scratch& scratch) {
          apply_to_tiles(mode_operator, tiling, first, last, x.data<T>(), out.data<T>(), scratch);
        });
  });
}

Eigen::MatrixXd multiply_unfolding(const Tensor& x, Unfolding unfolding, MatrixMap right) {
  if (unfolding.field == Field::complex) return multiply_complex_unfolding(x, unfolding, right);
  return dispatch_scalar_type(
      x.scalar_type(), [&]<class T>(T) { return multiply_unfolding_as<T>(x, unfolding, right); });
}

}  // namespace schatten::backend::cpu
