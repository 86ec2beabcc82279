// An unfolding as a view: a C-ordered tensor is `before` contiguous slabs of n x after scalars.
#pragma once

#include <algorithm>

#include "tensor/shape.hpp"

namespace schatten {

class PartitionedShape;

/// The matrix with n rows and one column per fibre, or its transpose, which is not conjugated.
///
/// `rows()` and `cols()` count entries. `after`, `size()` and `group_size()` count scalars, of
/// which a complex entry has two.
struct Unfolding {
  Index before = 1, n = 1, after = 1;
  bool transposed = false;
  Field field = Field::real;

  static Unfolding from_mode(const Shape& shape, int mode) {
    const std::span<const Index> lengths(shape);
    return {count_entries(lengths.first(mode)), shape[mode],
            count_entries(lengths.subspan(mode + 1))};
  }
  /// The result has the field of `shape`.
  static Unfolding from_mode(const PartitionedShape& shape, int mode);

  /// Returns the unfolding or its transpose, whichever has fewer rows.
  template <class AnyShape = Shape>
  static Unfolding make_wide(const AnyShape& shape, int mode) {
    const Unfolding unfolding = from_mode(shape, mode);
    return unfolding.n > unfolding.cols() ? unfolding.transpose() : unfolding;
  }

  Unfolding transpose() const {
    // For the first or last mode, the transpose is itself an unfolding that is not transposed.
    if (before == 1) return {n, count_fibres(), part_count(), false, field};
    if (after == part_count()) return {1, before, n * after, false, field};
    return {before, n, after, !transposed, field};
  }

  Index part_count() const { return get_part_count(field); }
  Index count_fibres() const { return before * after / part_count(); }
  Index rows() const { return transposed ? count_fibres() : n; }
  Index cols() const { return transposed ? n : count_fibres(); }
  /// The number of scalars in a column, which is the row count of a host matrix of such columns.
  Index real_rows() const { return rows() * part_count(); }
  Index size() const { return before * n * after; }
  /// The size of the contiguous groups of scalars within which a left multiplication combines them.
  Index group_size() const { return transposed ? size() : n * after; }
};

}  // namespace schatten
