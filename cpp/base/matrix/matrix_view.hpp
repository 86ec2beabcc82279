// Strided host matrices whose layout is known only at run time.
#pragma once

#include "base/matrix/dense_matrix.hpp"

namespace schatten {

/// A non-owning view of a row-major or column-major matrix.
template <class T>
struct MatrixView {
  T* data;
  Index rows, cols;
  Index stride;  // between rows if `row_major`, else between columns
  bool row_major;

  MatrixView(T* first, Index row_count, Index column_count, Index outer_stride, bool is_row_major)
      : data(first),
        rows(row_count),
        cols(column_count),
        stride(outer_stride),
        row_major(is_row_major) {}
  MatrixView(Eigen::Map<DynamicMatrix<T>> matrix)
      : MatrixView(matrix.data(), matrix.rows(), matrix.cols(), matrix.rows(), false) {}

  /// Allocates a contiguous matrix from `scratch`.
  static MatrixView allocate(Scratch& scratch, Index row_count, Index column_count,
                             bool is_row_major) {
    return {scratch.allocate_array<T>(row_count * column_count), row_count, column_count,
            is_row_major ? column_count : row_count, is_row_major};
  }

  MatrixView transpose() const { return {data, cols, rows, stride, !row_major}; }
  MatrixView middle_rows(Index first, Index count) const {
    return {data + first * (row_major ? stride : 1), count, cols, stride, row_major};
  }
  MatrixView middle_cols(Index first, Index count) const {
    return transpose().middle_rows(first, count).transpose();
  }
};

/// Copies `from` to `to`, which has the same shape and layout.
template <class T>
void copy_matrix(MatrixView<T> from, MatrixView<T> to) {
  if (from.data == to.data) return;
  if (from.row_major) return copy_matrix(from.transpose(), to.transpose());
  if (from.stride == from.rows && to.stride == to.rows) {
    return convert_values(from.data, from.rows * from.cols, to.data);
  }
  for (Index j = 0; j < from.cols; ++j) {
    convert_values(from.data + j * from.stride, from.rows, to.data + j * to.stride);
  }
}

}  // namespace schatten
