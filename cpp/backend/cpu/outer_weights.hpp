// The outer sum or outer product of one vector for each mode, evaluated one chunk at a time.
#pragma once

#include "backend/cpu/elementwise.hpp"
#include "base/matrix/dense_matrix.hpp"
#include "tensor/unfolding.hpp"

namespace schatten::backend::cpu {

/// Stores one table for the leading modes and one for the trailing modes, not the whole tensor.
class OuterWeights {
 public:
  enum Kind { sum, product };

  /// A vector that is shorter than its mode is padded with zeros in a sum and ones in a product.
  OuterWeights(Kind kind, const PartitionedShape& shape,
               const std::vector<Eigen::VectorXd>& vectors);

  /// Writes the weights of the local entries [offset, offset + count) to `out`.
  template <class T>
  void load(Index offset, Index count, T* out) const {
    const auto& trailing = std::get<std::vector<T>>(trailing_table_);
    while (count > 0) {
      const Index row = offset / std::ssize(trailing), column = offset % std::ssize(trailing);
      const Index length = select_min(count, std::ssize(trailing) - column);
      const T leading = T(leading_table_[row]);
      const T factor = kind_ == sum ? 1 : leading, term = kind_ == sum ? leading : 0;
      for_each_index(length, [=, input = trailing.data() + column](Index i) {
        out[i] = factor * input[i] + term;
      });
      offset += length, out += length, count -= length;
    }
  }

  /// Sets each entry of `output` to `combine(entry of input, weight)`. `output` may be `input`.
  template <class Combine>
  void apply(ParallelContext& context, const Tensor& input, const Tensor& output,
             Combine combine) const {
    dispatch_scalar_type(input.scalar_type(), [&]<class T>(T) {
      for_each_chunk(context, input.size(), [&](Index offset, Index count, Scratch scratch) {
        T* weights = scratch.allocate_array<T>(count);
        load(offset, count, weights);
        const T* x = input.data<T>() + offset;
        T* y = output.data<T>() + offset;
        for_each_index(count, [=](Index i) { y[i] = T(combine(x[i], weights[i])); });
      });
    });
  }

 private:
  Kind kind_;
  std::vector<double> leading_table_;
  std::tuple<std::vector<float>, std::vector<double>> trailing_table_;  // in each scalar type
};

/// Adds each of the `count` values of `chunk`, which starts at entry `offset` of a tensor, to the
/// element of `sums` for its row in the unfolding `mode`.
template <class T>
void accumulate_marginal_sums(Unfolding mode, Index offset, Index count, const T* chunk,
                              double* sums) {
  run_vectorized([=] {
    Index row = offset / mode.after % mode.n, row_remainder = mode.after - offset % mode.after;
    for (Index begin = 0; begin < count;) {
      const Index length =
          select_min(count - begin, mode.after == 1 ? mode.n - row : row_remainder);
      if (mode.after == 1) {
#pragma omp simd
        for (Index i = 0; i < length; ++i) sums[row + i] += chunk[begin + i];
        row = 0;
      } else {
        T total = 0;
#pragma omp simd reduction(+ : total)
        for (Index i = 0; i < length; ++i) total += chunk[begin + i];
        sums[row] += total;
        row = row + 1 == mode.n ? 0 : row + 1;
        row_remainder = mode.after;
      }
      begin += length;
    }
  });
}

}  // namespace schatten::backend::cpu
