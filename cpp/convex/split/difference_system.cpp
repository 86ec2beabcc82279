#include "convex/split/difference_system.hpp"

#include <cmath>
#include <numbers>

namespace schatten::convex::split {
namespace {

int find_longest(const Shape& shape, std::span<const int> positions) {
  const auto longest = std::ranges::max_element(positions, {}, [&](int k) { return shape[k]; });
  return static_cast<int>(longest - positions.begin());
}

std::vector<int> remove_index(std::vector<int> items, int index) {
  if (!items.empty()) items.erase(items.begin() + index);
  return items;
}

double compute_eigenvalue(Index index, Index length) {
  return std::pow(2 * std::sin(std::numbers::pi * index / (2 * length)), 2);
}

}  // namespace

DifferenceSystem::DifferenceSystem(const PartitionedShape& shape, std::vector<int> positions)
    : weights(positions.size(), 1),
      shape_(shape),
      positions_(std::move(positions)),
      longest_(find_longest(shape, positions_)),
      transform_(TransformKind::cosine, shape, remove_index(positions_, longest_)),
      eigenvalues_(positions_.size()) {
  for (int k = 0; k < count(); ++k) {
    const Index length = shape[position(k)];
    for (Index i = 0; k != longest_ && i < length; ++i) {
      eigenvalues_[k].push_back(compute_eigenvalue(i, length));
    }
  }
}

double DifferenceSystem::get_pseudo_inverse_bound() const {
  return 1 / std::sqrt(compute_eigenvalue(1, shape_[position(longest_)]));
}

void DifferenceSystem::apply(Executor& executor, const Tensor& x,
                             std::span<const Tensor> differences, const Tensor& out) const {
  executor.vector().combine_tensors(out, shift, x, 0, x);
  for (int k = 0; k < count(); ++k) {
    executor.split().apply_difference({x, position(k), false, 1, 0, differences[k]});
    executor.split().apply_difference({differences[k], position(k), true, weights[k], 1, out});
  }
}

void DifferenceSystem::solve(Executor& executor, const Tensor& x, double extra_shift,
                             const Tensor& out) const {
  const double total_shift = shift + extra_shift;
  if (count() == 0) return executor.vector().combine_tensors(out, 1 / total_shift, x, 0, x);
  Scratch scratch = executor.create_scratch();
  auto* diagonals = scratch.allocate_array<backend::ModeDiagonal>(count());
  std::size_t diagonal_count = 0;
  for (int k = 0; k < count(); ++k) {
    if (k != longest_) diagonals[diagonal_count++] = {position(k), weights[k], eigenvalues_[k]};
  }
  transform_.apply_forward(executor, x, out);
  executor.split().solve_tridiagonal(
      {position(longest_), weights[longest_], total_shift, {diagonals, diagonal_count}}, out);
  transform_.apply_inverse(executor, out, out);
}

void DifferenceSystem::project_onto_null_space(Executor& executor, const Tensor& x) const {
  for (int mode : positions_) executor.split().average_fibres(x, mode);
}

}  // namespace schatten::convex::split
