// Matrix products, split into the block sizes at which BLAS is fastest.
#pragma once

#include "base/matrix/matrix_view.hpp"

namespace schatten {

/// The most multiplications in a product that OpenBLAS computes without packing its operands.
inline constexpr Index kMaxUnpackedProductSize = 1'000'000;

/// Sets c = alpha a b + beta c. `c` overlaps neither `a` nor `b`.
template <class T>
void multiply_matrices(MatrixView<T> a, MatrixView<T> b, MatrixView<T> c, double alpha = 1,
                       double beta = 0);

/// Returns whether `add_outer_product` computes a Gram matrix of `rows` rows in horizontal strips,
/// which reads each row of x several times without packing it.
bool is_gram_computed_in_strips(Index rows);

/// Adds x x' to the lower triangle of `gram`; the upper one may change too.
template <class T>
void add_outer_product(MatrixView<T> x, MatrixView<T> gram);

/// Returns the faster layout for a matrix of shape (rows, cols) that left-multiplies many tiles.
bool should_use_row_major(Index rows, Index cols, bool are_tiles_row_major);

}  // namespace schatten
