#include "convex/admm/anderson.hpp"

#include <Eigen/Cholesky>

#include "backend/kernels/admm_kernels.hpp"
#include "convex/admm/options.hpp"

namespace schatten::convex::admm {
namespace {

constexpr AndersonOptions kOptions;

}  // namespace

bool AndersonAcceleration::reserve_history(Executor& executor, std::span<const Tensor> states) {
  const Tensor& state = states[0];
  if (states_ && states_.scalar_type() == state.scalar_type()) return true;
  *this = {};
  const Tensor& largest = *std::ranges::max_element(states, {}, &Tensor::size);
  const Index byte_count = 2 * kDepth * std::ssize(states) * largest.shape().global_size() *
                           get_scalar_size(state.scalar_type());
  if (byte_count > kOptions.max_history_size) return false;
  const Shape shape = {kDepth, std::ssize(states), largest.size()};
  states_ = executor.allocate_tensor(shape, state.scalar_type());
  residuals_ = executor.allocate_tensor(shape, state.scalar_type());
  return true;
}

backend::AndersonHistory AndersonAcceleration::get_history() const {
  backend::AndersonHistory history{
      .states = &states_, .residuals = &residuals_, .previous_count = previous_count_};
  for (int age = 0; age < kDepth; ++age) history.slots[age] = get_slot(age);
  return history;
}

bool AndersonAcceleration::compute_weights(AgeArray& weights) const {
  // Least squares in the differences from the newest residual.
  using Matrix = Eigen::Matrix<double, kDepth - 1, kDepth - 1>;
  using Vector = Eigen::Vector<double, kDepth - 1>;
  Matrix normal_matrix = Matrix::Identity();
  Vector right_hand_side = Vector::Zero();
  const double squared_norm = get_product(0, 0);
  for (int i = 1; i <= previous_count_; ++i) {
    right_hand_side[i - 1] = 1 - get_product(i, 0) / squared_norm;
    for (int j = 1; j <= previous_count_; ++j) {
      normal_matrix(i - 1, j - 1) =
          1 + (get_product(i, j) - get_product(i, 0) - get_product(j, 0)) / squared_norm;
    }
    normal_matrix(i - 1, i - 1) += kOptions.regularization * get_product(i, i) / squared_norm;
  }
  const Vector solution = normal_matrix.ldlt().solve(right_hand_side);
  for (int age = 1; age < kDepth; ++age) weights[age] = solution[age - 1];
  return solution.allFinite();
}

void AndersonAcceleration::extrapolate_state(Executor& executor, const AgeArray& residual_products,
                                             std::span<const Tensor> states) {
  if (is_extrapolated_ && residual_products[0] > kOptions.max_residual_growth * get_product(1, 1)) {
    executor.admm().combine_anderson_history(get_history(), {0, 1}, states);  // rolls back
    return reset_history();
  }
  for (int age = 0; age <= previous_count_; ++age) {
    products_[current_slot_][get_slot(age)] = residual_products[age];
    products_[get_slot(age)][current_slot_] = residual_products[age];
  }
  AgeArray weights{};
  is_extrapolated_ = previous_count_ > 0 && compute_weights(weights);
  if (is_extrapolated_) executor.admm().combine_anderson_history(get_history(), weights, states);
  current_slot_ = (current_slot_ + 1) % kDepth;
  previous_count_ = select_min(previous_count_ + 1, kDepth - 1);
}

}  // namespace schatten::convex::admm
