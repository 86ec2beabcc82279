#include "backend/cpu/outer_weights.hpp"

namespace schatten::backend::cpu {
namespace {

/// Minimum size of the trailing table, whose loop is too short to vectorize otherwise.
constexpr Index kMinTrailingEntryCount = 128;

/// Returns the outer sum or product over the local indices of the modes [begin, end), in C order.
std::vector<double> build_table(OuterWeights::Kind kind, const PartitionedShape& shape,
                                const std::vector<Eigen::VectorXd>& vectors, int begin, int end) {
  const bool is_sum = kind == OuterWeights::sum;
  const double identity = is_sum ? 0 : 1;
  std::vector<double> table{identity};
  for (int k = begin; k < end; ++k) {
    const Range local_range = shape.get_local_range(k);
    std::vector<double> expanded;
    expanded.reserve(table.size() * local_range.count);
    for (double value : table) {
      for (Index i = local_range.first; i < local_range.first + local_range.count; ++i) {
        const double weight = i < vectors[k].size() ? vectors[k][i] : identity;
        expanded.push_back(is_sum ? value + weight : value * weight);
      }
    }
    table = std::move(expanded);
  }
  return table;
}

}  // namespace

OuterWeights::OuterWeights(Kind kind, const PartitionedShape& shape,
                           const std::vector<Eigen::VectorXd>& vectors)
    : kind_(kind) {
  const int order = static_cast<int>(shape.size());
  int first_trailing_mode = order - 1;
  while (first_trailing_mode > 1 &&
         count_entries(std::span(shape).subspan(first_trailing_mode)) < kMinTrailingEntryCount) {
    --first_trailing_mode;
  }
  leading_table_ = build_table(kind, shape, vectors, 0, first_trailing_mode);
  const std::vector<double> trailing =
      build_table(kind, shape, vectors, first_trailing_mode, order);
  trailing_table_ = {{trailing.begin(), trailing.end()}, trailing};
}

}  // namespace schatten::backend::cpu
