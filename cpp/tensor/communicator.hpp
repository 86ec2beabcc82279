// The interface through which the core communicates between processes.
#pragma once

#include "tensor/shape.hpp"

namespace schatten {

struct Range {
  Index first = 0, count = 0;
};

enum class ReduceOp { sum, max };

/// The processes over which tensors are split, and the partition of each.
///
/// The virtual functions are collective: every process calls them in the same order, outside
/// parallel tasks. They throw if another process has failed.
class Communicator {
 public:
  /// Process p stores the slices [starts[p], starts[p + 1]) of the caller's data.
  Communicator(int process_index, Shape starts)
      : process_index_(process_index), starts_(std::move(starts)) {}
  virtual ~Communicator() = default;

  int process_index() const { return process_index_; }
  int process_count() const { return static_cast<int>(starts_.size()) - 1; }

  /// Returns the indices that `process` stores of a split mode of any `length`, in proportion to
  /// its partition of the data. The range may be empty.
  Range get_partition(int process, Index length) const {
    const auto get_start = [&](int p) { return starts_[p] * length / starts_.back(); };
    return {get_start(process), get_start(process + 1) - get_start(process)};
  }

  /// Replaces each value by the sum or maximum over the processes, with the same bits on each.
  virtual void all_reduce(void* values, Index count, ScalarType scalar_type,
                          ReduceOp operation) const = 0;

  /// Sends the entries `sent[p]` of `from` to process p, and receives the entries `received[p]` of
  /// `to` from it.
  virtual void exchange_all_to_all(const void* from, std::span<const Range> sent, void* to,
                                   std::span<const Range> received,
                                   ScalarType scalar_type) const = 0;

 private:
  int process_index_;
  Shape starts_;
};

}  // namespace schatten
