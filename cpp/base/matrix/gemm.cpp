// With AVX-512, BLAS multiplies small matrices without packing them. If one dimension is short,
// packing costs as much as multiplying, so a sequence of small products is up to twice as fast as
// one large product or syrk. With narrower vectors every product is packed, and splitting would
// only add overhead.
#include "base/matrix/gemm.hpp"

namespace schatten {
namespace {

#if defined(__x86_64__) && defined(__GNUC__)
const bool kHasSmallMatrixKernels = isa::kInstructionSet == isa::InstructionSet::avx512;
#else
constexpr bool kHasSmallMatrixKernels = false;
#endif

// For inner products of contiguous vectors, OpenBLAS also limits the entry count of the result.
constexpr Index kMaxSmallResultSize = 1200;
constexpr Index kMinInnerLength = 64;    // amortizes the horizontal sum of a vector register
constexpr Index kRegisterTileSize = 12;  // a multiple of the kernels' scalar dimensions
constexpr Index kVectorTileSize = 64;    // a multiple of their vectorized dimensions
// Packing is faster once every dimension exceeds these. The limit is lower if the stride is a
// multiple of half a page, because all columns then compete for a few cache sets.
constexpr Index kMaxThinDimension = 192, kMaxAliasedThinDimension = 32, kAliasingBytes = 2048;
constexpr Index kMaxRowsInStrips = 640;  // beyond this a tile exceeds the L2 cache

/// Returns about half of `length`, as a multiple of `tile` if `length` exceeds one tile.
Index get_split_index(Index length, Index tile) {
  return length > tile ? ceil_div(length, 2 * tile) * tile : length / 2;
}

template <class T>
void call_gemm(MatrixView<T> a, MatrixView<T> b, MatrixView<T> c, double alpha, double beta) {
  lapack::gemm<T>(a.row_major, b.row_major, c.rows, c.cols, a.cols, static_cast<T>(alpha), a.data,
                  select_max<Index>(a.stride, 1), b.data, select_max<Index>(b.stride, 1),
                  static_cast<T>(beta), c.data, c.stride);
}

/// Halves the longest dimension recursively until a small-matrix kernel applies.
template <class T>
void multiply_blockwise(MatrixView<T> a, MatrixView<T> b, MatrixView<T> c, double alpha,
                        double beta) {
  const Index m = c.rows, n = c.cols, k = a.cols;
  const bool is_inner_product = a.row_major && !b.row_major,
             is_result_too_large = is_inner_product && m * n > kMaxSmallResultSize;
  if (!is_result_too_large && m * n * k <= kMaxUnpackedProductSize)
    return call_gemm(a, b, c, alpha, beta);
  if (!is_result_too_large && k > select_max(m, n)) {
    const Index half = get_split_index(k, kVectorTileSize);
    multiply_blockwise(a.middle_cols(0, half), b.middle_rows(0, half), c, alpha, beta);
    multiply_blockwise(a.middle_cols(half, k - half), b.middle_rows(half, k - half), c, alpha, 1);
  } else if (m > n) {
    const Index half = get_split_index(m, is_inner_product ? kRegisterTileSize : kVectorTileSize);
    multiply_blockwise(a.middle_rows(0, half), b, c.middle_rows(0, half), alpha, beta);
    multiply_blockwise(a.middle_rows(half, m - half), b, c.middle_rows(half, m - half), alpha,
                       beta);
  } else {
    const Index half = get_split_index(n, kRegisterTileSize);
    multiply_blockwise(a, b.middle_cols(0, half), c.middle_cols(0, half), alpha, beta);
    multiply_blockwise(a, b.middle_cols(half, n - half), c.middle_cols(half, n - half), alpha,
                       beta);
  }
}

}  // namespace

template <class T>
void multiply_matrices(MatrixView<T> a, MatrixView<T> b, MatrixView<T> c, double alpha,
                       double beta) {
  if (c.rows == 0 || c.cols == 0) return;
  if (c.row_major)
    return multiply_matrices(b.transpose(), a.transpose(), c.transpose(), alpha, beta);
  const bool is_aliased = a.stride * sizeof(T) % kAliasingBytes == 0;
  const bool is_thin = select_min(select_min(c.rows, c.cols), a.cols) <=
                       (is_aliased ? kMaxAliasedThinDimension : kMaxThinDimension);
  const bool has_supported_layout = !a.row_major || (!b.row_major && a.cols >= kMinInnerLength);
  if (kHasSmallMatrixKernels && is_thin && has_supported_layout)
    return multiply_blockwise(a, b, c, alpha, beta);
  call_gemm(a, b, c, alpha, beta);
}

bool is_gram_computed_in_strips(Index rows) {
  return kHasSmallMatrixKernels && rows <= kMaxRowsInStrips;
}

template <class T>
void add_outer_product(MatrixView<T> x, MatrixView<T> gram) {
  if (!is_gram_computed_in_strips(x.rows)) {
    return lapack::syrk<T>(x.row_major, x.rows, x.cols, x.data, x.stride, 1, gram.data,
                           gram.stride);
  }
  // Narrow strips compute fewer entries above the diagonal, and tall ones use more registers.
  const Index bytes = x.rows > 4 * kRegisterTileSize ? 2 * kVectorTileSize : kVectorTileSize;
  const Index height = x.row_major ? kRegisterTileSize : bytes / Index(sizeof(T));
  for (Index i = 0; i < x.rows; i += height) {
    const Index rows = select_min(height, x.rows - i);
    multiply_matrices(x.middle_rows(i, rows), x.middle_rows(0, i + rows).transpose(),
                      gram.middle_rows(i, rows).middle_cols(0, i + rows), 1, 1);
  }
}

// A few rows do not fill the vector registers of a column-major product, so inner products are
// faster.
bool should_use_row_major(Index rows, Index cols, bool are_tiles_row_major) {
  return are_tiles_row_major ||
         (kHasSmallMatrixKernels && rows <= 2 * kRegisterTileSize && cols >= kMinInnerLength);
}

template void multiply_matrices(MatrixView<float>, MatrixView<float>, MatrixView<float>, double,
                                double);
template void multiply_matrices(MatrixView<double>, MatrixView<double>, MatrixView<double>, double,
                                double);
template void add_outer_product(MatrixView<float>, MatrixView<float>);
template void add_outer_product(MatrixView<double>, MatrixView<double>);

}  // namespace schatten
