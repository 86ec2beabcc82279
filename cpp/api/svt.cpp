// The public `svt` call: validates its arguments and runs the thresholder.
#include <schatten/schatten.hpp>

#include "api/validation.hpp"
#include "backend/cpu/cpu_executor.hpp"
#include "linalg/mode_svd.hpp"
#include "linalg/svt.hpp"

namespace schatten {

namespace api {
namespace {

constexpr double kThresholdTolerance = 1e-10;  // as in Python's svt

}  // namespace
}  // namespace api

template <class T>
Index svt(const View<const T>& x, double threshold, int mode, const View<T>& out, int n_threads) {
  const StridedView input = api::validate_view(x, "x");
  const Shape strides = api::validate_output_strides(out, x.shape);
  api::require_argument(threshold >= 0, "threshold", threshold, "it must be at least 0");
  api::require_argument(mode >= 0 && mode < std::ssize(x.shape), "mode", mode,
                        "the modes are 0 to " + std::to_string(x.shape.size() - 1));
  api::require_argument(n_threads >= 0, "n_threads", n_threads, "it must be at least 0");

  cpu::CpuExecutor executor(n_threads);
  linalg::SingularValueThresholder thresholder(linalg::SvdMethod::automatic,
                                               api::kThresholdTolerance);
  const Tensor result = thresholder(executor, input, mode, threshold);
  api::write_tensor(result, input.get_storage_order(), strides, out.data);
  return thresholder.rank();
}

template Index svt(const View<const float>&, double, int, const View<float>&, int);
template Index svt(const View<const double>&, double, int, const View<double>&, int);
template Index svt(const View<const std::complex<float>>&, double, int,
                   const View<std::complex<float>>&, int);
template Index svt(const View<const std::complex<double>>&, double, int,
                   const View<std::complex<double>>&, int);

}  // namespace schatten
