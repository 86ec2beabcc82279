// The division of an unfolding into tiles of complete columns that fit the cache.
//
// A tile is a view of the tensor's memory. It is packed into a buffer, one tile at a time, only if
// its rows would be very short or its scalar type must change.
//
// The tiles of a complex unfolding are real matrices with twice the rows: row 2i has the real parts
// of row i, and row 2i + 1 the imaginary parts. A real embedding multiplies them directly.
#pragma once

#include "base/matrix/dense_matrix.hpp"
#include "base/matrix/matrix_view.hpp"
#include "tensor/unfolding.hpp"

namespace schatten::backend::cpu {

class Tiling {
 public:
  /// With `aligned`, row-major tiles are always packed, with each row aligned to a cache line.
  explicit Tiling(Unfolding unfolding, bool aligned = false)
      : unfolding_(get_real_geometry(unfolding)),
        is_aligned_(aligned && row_major()),
        is_interleaved_(unfolding.field == Field::complex && row_major()) {
    const bool requires_packing = is_aligned_ || is_interleaved_;
    if (unfolding_.size() == 0) return;
    const Index width = select_max(kTileEntryCount / unfolding_.rows(), kMinWidth);
    if (unfolding_.transposed || unfolding_.after == 1) {
      step_ = compute_balanced_step(unfolding_.cols(), width);
      count_ = ceil_div(unfolding_.cols(), step_);
      is_packed_ = unfolding_.transposed;
    } else if (unfolding_.before > 1 &&
               (requires_packing ||
                unfolding_.after < clip(unfolding_.n, kMinJoinedRowLength, kMaxJoinedRowLength)) &&
               2 * unfolding_.after <= width) {
      slabs_per_tile_ =
          ceil_div(unfolding_.before, ceil_div(unfolding_.before, width / unfolding_.after));
      step_ = unfolding_.after;
      count_ = ceil_div(unfolding_.before, slabs_per_tile_);
      is_packed_ = true;
    } else {
      step_ = compute_balanced_step(unfolding_.after, width);
      count_ = unfolding_.before * ceil_div(unfolding_.after, step_);
      is_packed_ = requires_packing ||
                   unfolding_.after > std::numeric_limits<int>::max();  // BLAS's maximum stride
    }
  }

  /// Returns the tiling with the same columns for a tensor whose tiles have `rows` rows.
  Tiling with_rows(Index rows) const {
    Tiling other = *this;
    if (!unfolding_.transposed) other.unfolding_.n = rows;
    return other;
  }

  Index count() const { return count_; }
  Index rows() const { return unfolding_.rows(); }
  bool row_major() const { return !unfolding_.transposed && unfolding_.after > 1; }

  struct TileLocation {
    Index offset, cols;
  };

  TileLocation locate_tile(Index tile) const {
    if (!row_major()) {
      const Index first = tile * step_;
      return {first * (unfolding_.transposed ? unfolding_.after : unfolding_.n),
              select_min(step_, unfolding_.cols() - first)};
    }
    const Index tiles_per_slab = ceil_div(unfolding_.after, step_);
    const Index slab = tile / tiles_per_slab * slabs_per_tile_,
                first = tile % tiles_per_slab * step_;
    return {slab * unfolding_.n * unfolding_.after + (is_interleaved_ ? 2 * first : first),
            select_min(slabs_per_tile_, unfolding_.before - slab) *
                select_min(step_, unfolding_.after - first)};
  }

  /// Returns a tile of `x` with scalar type U, for reading.
  template <class U, class T>
  MatrixView<U> read_tile(const T* x, Index tile, Scratch& scratch) const {
    if constexpr (std::is_same_v<U, T>) {
      if (!is_packed_) return get_tile_view(const_cast<T*>(x), tile);
    }
    return pack_tile<U>(x, tile, scratch);
  }

  /// Returns a copy of a tile with scalar type U.
  template <class U, class T>
  MatrixView<U> pack_tile(const T* x, Index tile, Scratch& scratch) const {
    const MatrixView<U> view = allocate_buffer<U>(tile, scratch);
    for_each_entry(tile, [=](Index tensor_index, Index tile_index) {
      view.data[tile_index] = U(x[tensor_index]);
    });
    return view;
  }

  /// Returns the matrix in which to compute a tile of `x`, before `write_tile` stores it.
  template <class T>
  MatrixView<T> get_output_tile(T* x, Index tile, Scratch& scratch) const {
    return is_packed_ ? allocate_buffer<T>(tile, scratch) : get_tile_view(x, tile);
  }

  template <class T>
  void write_tile(T* x, Index tile, MatrixView<T> view) const {
    if (!is_packed_) return;
    for_each_entry(tile, [=](Index tensor_index, Index tile_index) {
      x[tensor_index] = view.data[tile_index];
    });
  }

 private:
  static constexpr Index kTileEntryCount = 1 << 15;  // a tile and its result share the L2 cache
  static constexpr Index kMinWidth = 256;            // amortizes BLAS's packing of the other factor
  // Slabs with shorter rows than the mode length, clipped to this range, are joined for BLAS.
  static constexpr Index kMinJoinedRowLength = 32, kMaxJoinedRowLength = 128;
  static constexpr Index kVectorLength = 16;  // entries in the widest register

  /// Returns the real unfolding with the dimensions of the tiles of `u`.
  static Unfolding get_real_geometry(Unfolding u) {
    if (u.transposed) return {u.before, u.n, u.after, true};
    return {u.before, u.real_rows(), u.after / u.part_count()};
  }

  static Index compute_balanced_step(Index length, Index width) {
    return ceil_div(ceil_div(length, ceil_div(length, width)), kVectorLength) * kVectorLength;
  }

  /// A stride of an odd number of vectors keeps the rows from competing for the same cache sets.
  Index get_row_stride(Index cols) const {
    return is_aligned_ ? (ceil_div(cols, kVectorLength) | 1) * kVectorLength : cols;
  }

  template <class T>
  MatrixView<T> allocate_buffer(Index tile, Scratch& scratch) const {
    const Index cols = locate_tile(tile).cols;
    return MatrixView<T>::allocate(scratch, rows(), get_row_stride(cols), row_major())
        .middle_cols(0, cols);
  }

  template <class T>
  MatrixView<T> get_tile_view(T* x, Index tile) const {
    const TileLocation location = locate_tile(tile);
    return {x + location.offset, unfolding_.n, location.cols,
            row_major() ? unfolding_.after : unfolding_.n, row_major()};
  }

  /// Calls `body(index in the tensor, index in the packed tile)` for each entry of a tile.
  template <class Body>
  void for_each_entry(Index tile, Body body) const {
    const TileLocation location = locate_tile(tile);
    const Unfolding u = unfolding_;
    if (!u.transposed && u.after == 1) {
      return for_each_index(u.n * location.cols, [=](Index i) { body(location.offset + i, i); });
    }
    const Index length = u.transposed ? u.after : select_min(location.cols, u.after);
    const Index slab_count = u.transposed ? u.before : location.cols / length;
    const Index line_count = u.transposed ? location.cols : u.n,
                stride = get_row_stride(slab_count * length);
    if (is_interleaved_) {
      return run_vectorized([=] {
        for (Index slab = 0; slab < slab_count; ++slab) {
          for (Index line = 0; line < line_count; line += 2) {
            const Index tensor_index = location.offset + (slab * u.n + line) * u.after;
            const Index tile_index = line * stride + slab * length;
#pragma omp simd
            for (Index i = 0; i < length; ++i) {
              body(tensor_index + 2 * i, tile_index + i);
              body(tensor_index + 2 * i + 1, tile_index + stride + i);
            }
          }
        }
      });
    }
    run_vectorized([=] {
      for (Index slab = 0; slab < slab_count; ++slab) {
        for (Index line = 0; line < line_count; ++line) {
          const Index tensor_index = location.offset + (slab * u.n + line) * u.after;
          const Index tile_index = line * stride + slab * length;
#pragma omp simd
          for (Index i = 0; i < length; ++i) body(tensor_index + i, tile_index + i);
        }
      }
    });
  }

  Unfolding unfolding_;
  bool is_aligned_;
  bool is_interleaved_;       // each pair of tile rows alternates in the tensor's memory
  Index step_ = 1;            // columns of a slab, or of the whole unfolding, in one tile
  Index slabs_per_tile_ = 1;  // slabs joined in one tile
  Index count_ = 0;
  bool is_packed_ = false;
};

}  // namespace schatten::backend::cpu
