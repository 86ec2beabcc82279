// The global shape of a tensor, and the partition that this process stores.
#pragma once

#include <memory>
#include <stdexcept>

#include "tensor/communicator.hpp"
#include "tensor/unfolding.hpp"

namespace schatten {

/// The lengths are global, so that every process makes the same decisions from them. A tensor that
/// is not split is stored entirely by each process that has it.
///
/// A `Tensor` is split along its first mode. Its local entries are then a contiguous range of the
/// global ones in C order, so an elementwise pass depends on the split only in its reductions.
///
/// A complex tensor is stored as a real one with a last mode of length 2, for the real and the
/// imaginary part. Lengths, sizes and mode orders include that mode. It is never split.
class PartitionedShape : public Shape {
 public:
  using Shape::Shape;
  PartitionedShape(Shape lengths) : Shape(std::move(lengths)) {}
  PartitionedShape(Shape lengths, std::shared_ptr<const Communicator> communicator, int split_mode,
                   Field field = Field::real)
      : Shape(std::move(lengths)),
        communicator_(std::move(communicator)),
        split_mode_(split_mode),
        field_(field) {}

  Field field() const { return field_; }
  bool is_complex() const { return field_ == Field::complex; }
  /// The number of modes, without the mode of the complex parts.
  int mode_count() const { return static_cast<int>(size()) - is_complex(); }

  /// Returns the shape of a complex tensor with the modes of this real one.
  PartitionedShape to_complex() const {
    if (is_split()) throw std::invalid_argument("a distributed tensor must be real, not complex");
    PartitionedShape result(*this, nullptr, 0, Field::complex);
    result.push_back(get_part_count(Field::complex));
    return result;
  }
  /// Returns the shape of the real tensor with the same scalars, whose last mode indexes the parts.
  PartitionedShape to_real() const { return {*this, communicator_, split_mode_}; }

  /// Returns the number of entries in the global tensor.
  Index global_size() const { return count_entries(*this); }

  bool is_split() const { return communicator_ != nullptr; }
  const std::shared_ptr<const Communicator>& communicator() const { return communicator_; }
  int split_mode() const { return split_mode_; }

  /// Returns the indices of `mode` that this process stores.
  Range get_local_range(int mode) const {
    const Index length = (*this)[mode];
    return communicator_ && mode == split_mode_
               ? communicator_->get_partition(communicator_->process_index(), length)
               : Range{0, length};
  }

  Shape get_local_shape() const {
    Shape lengths = *this;
    if (communicator_) lengths[split_mode_] = get_local_range(split_mode_).count;
    return lengths;
  }

  /// Returns the local range of `total` items that are divided equally among the indices of the
  /// split mode: the entries, or the rows or columns of an unfolding.
  Range get_local_part(Index total) const {
    return communicator_ ? get_process_part(communicator_->process_index(), total)
                         : Range{0, total};
  }
  Range get_process_part(int process, Index total) const {
    const Index length = (*this)[split_mode_];
    const Range slices = communicator_->get_partition(process, length);
    return {slices.first * (total / length), slices.count * (total / length)};
  }
  Range get_local_entries() const { return get_local_part(global_size()); }

  /// Returns whether each column of `u` is split over the processes. Otherwise each column is on
  /// one process.
  bool has_split_rows(Unfolding u) const {
    return communicator_ && (u.transposed || u.before == 1);
  }

  /// Returns the part of `u` that this process stores.
  Unfolding get_local_unfolding(Unfolding u) const {
    Index& outermost = u.before == 1 && !u.transposed ? u.n : u.before;
    outermost = get_local_part(outermost).count;
    return u;
  }

  /// These reduce local values to global ones.
  template <class T>
  void all_reduce_sum(T* values, Index count) const {
    if (communicator_ && count > 0)
      communicator_->all_reduce(values, count, kScalarTypeOf<T>, ReduceOp::sum);
  }
  double all_reduce_max(double value) const {
    if (communicator_) communicator_->all_reduce(&value, 1, ScalarType::float64, ReduceOp::max);
    return value;
  }

  /// Blocks until the process that stores an invalid entry reports it, which throws here too.
  [[noreturn]] void wait_for_remote_error() const {
    all_reduce_max(0);
    throw std::logic_error("no process reported an invalid entry");
  }

 private:
  std::shared_ptr<const Communicator> communicator_;
  int split_mode_ = 0;
  Field field_ = Field::real;
};

inline Unfolding Unfolding::from_mode(const PartitionedShape& shape, int mode) {
  Unfolding unfolding = from_mode(static_cast<const Shape&>(shape), mode);
  unfolding.field = shape.field();
  return unfolding;
}

}  // namespace schatten
