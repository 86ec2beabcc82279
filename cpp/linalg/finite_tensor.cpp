#include "linalg/finite_tensor.hpp"

#include <cmath>
#include <stdexcept>

#include "backend/tensor_operations.hpp"
#include "base/error_format.hpp"
#include "base/scale_factor.hpp"

namespace schatten::linalg {
namespace {

// Squares within this factor of 1 can be summed even in float32.
constexpr double kMaxSafeSquare = 0x1p60;

[[noreturn]] void reject_first_nonfinite(const StridedView& x, const char* name) {
  const ModeOrder identity_order = make_identity_order(std::ssize(x.shape()));
  double value = 0;
  Index offset = -1;
  while (std::isfinite(value) && ++offset < x.size()) x.gather(offset, 1, &value);
  if (offset == x.size()) x.shape().wait_for_remote_error();
  throw std::invalid_argument(std::string(name) + " has " + format_number(value) + " at index " +
                              format_index(offset, x.shape(), identity_order) +
                              "; every entry must be finite");
}

}  // namespace

FiniteTensor make_finite_tensor(Executor& executor, const StridedView& x, const char* name) {
  const ModeOrder order = x.get_storage_order();
  const StridedView stored = x.transpose_modes(order);
  Tensor tensor = backend::make_contiguous(executor, stored);
  const double squared_norm = executor.vector().compute_squared_norm(tensor);
  if (squared_norm < kMaxSafeSquare &&
      squared_norm > tensor.shape().global_size() / kMaxSafeSquare) {
    return {tensor, order, 1, squared_norm};
  }
  tensor = {};
  const double max_abs = executor.vector().compute_max_abs(stored);
  if (!std::isfinite(max_abs)) reject_first_nonfinite(x, name);
  const double scale_factor = compute_scale_factor(max_abs);
  const bool is_in_range = scale_factor * scale_factor < kMaxSafeSquare &&
                           scale_factor * scale_factor > 1 / kMaxSafeSquare;
  tensor = is_in_range ? backend::make_contiguous(executor, stored)
                       : backend::copy_tensor(executor, stored, x.scalar_type(), 1 / scale_factor);
  return {tensor, order, is_in_range ? 1 : scale_factor,
          executor.vector().compute_squared_norm(tensor)};
}

}  // namespace schatten::linalg
