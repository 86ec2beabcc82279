// The public `cp` and `tucker` calls: validate their arguments, fit, and write the factors.
#include <schatten/schatten.hpp>

#include "api/validation.hpp"
#include "backend/cpu/cpu_executor.hpp"
#include "factor/cp/single_tensor.hpp"
#include "factor/tucker/decomposition.hpp"

namespace schatten::api {
namespace {

template <class Options>
factor::StoppingCriteria validate_stopping(const Options& options, Index min_iter) {
  require_finite_nonnegative("tol", options.tol);
  require_argument(options.max_iter >= min_iter, "max_iter", options.max_iter,
                   "it must be at least " + std::to_string(min_iter));
  require_argument(options.n_threads >= 0, "n_threads", options.n_threads, "it must be at least 0");
  return {options.max_iter, options.tol};
}

/// Requires `factors[k]` to have shape (shape[k], ranks[k]), and returns the strides of each.
template <class T>
std::vector<Shape> validate_factors(const std::vector<View<T>>& factors, const Shape& shape,
                                    const Shape& ranks) {
  require_argument(factors.size() == shape.size(), "factors.size()", factors.size(),
                   "there must be one factor for each mode of data");
  std::vector<Shape> strides;
  for (std::size_t k = 0; k < shape.size(); ++k) {
    const std::string name = "factors[" + std::to_string(k) + "]";
    require_argument(select_max(shape[k], 2 * ranks[k]) <= std::numeric_limits<int>::max() / 2,
                     name + ".shape[0]", shape[k],
                     "the length and the rank must fit the 32-bit integers of BLAS");
    strides.push_back(validate_output_strides(factors[k], {shape[k], ranks[k]}, name));
  }
  return strides;
}

/// Sets each entry (i, r) of `out` to the number whose parts start at `get_address(i, r)`.
template <class T, class GetAddress>
void write_factor(const View<T>& out, const Shape& strides, GetAddress get_address) {
  for (Index i = 0; i < out.shape[0]; ++i) {
    for (Index r = 0; r < out.shape[1]; ++r) {
      std::copy_n(get_address(i, r), get_part_count(kFieldOf<T>),
                  reinterpret_cast<PartOf<T>*>(out.data + i * strides[0] + r * strides[1]));
    }
  }
}

}  // namespace
}  // namespace schatten::api

namespace schatten {

template <class T>
FitReport cp(const View<const T>& data, double* weights, const std::vector<View<T>>& factors,
             const CpOptions& options) {
  const StridedView input = api::validate_view(data, "data");
  if (!weights) throw std::invalid_argument("weights is null");
  const Index rank = factors.empty() || factors[0].shape.empty() ? 1 : factors[0].shape.back();
  const auto strides = api::validate_factors(factors, data.shape, Shape(data.shape.size(), rank));
  const factor::StoppingCriteria stopping = api::validate_stopping(options, 1);
  api::require_finite_nonnegative("ridge", options.ridge);
  api::require_argument(!options.nonnegative || !input.shape().is_complex(), "nonnegative", 1,
                        "it requires real data");

  cpu::CpuExecutor executor(options.n_threads, options.poll);
  auto factor_data = factor::FactorData::from_array(executor, input, {});
  const factor::cp::NormalizedModel model = factor::cp::decompose_tensor(
      executor, factor_data, {rank, options.ridge, options.nonnegative, options.seed}, stopping);
  std::ranges::copy(model.weights, weights);
  for (std::size_t k = 0; k < factors.size(); ++k) {
    api::write_factor(factors[k], strides[k], [&](Index i, Index r) {
      return &model.factors[k](r * get_part_count(api::kFieldOf<T>), i);
    });
  }
  return {model.relative_error, model.converged, model.n_iter};
}

template <class T>
FitReport tucker(const View<const T>& data, const View<T>& core,
                 const std::vector<View<T>>& factors, const TuckerOptions& options) {
  const StridedView input = api::validate_view(data, "data");
  api::require_argument(core.shape.size() == data.shape.size(), "core.shape.size()",
                        core.shape.size(), "core must have as many modes as data");
  const Shape core_strides = api::validate_output_strides(core, core.shape, "core");
  for (std::size_t k = 0; k < core.shape.size(); ++k) {
    api::require_argument(core.shape[k] <= data.shape[k], "core.shape[" + std::to_string(k) + "]",
                          core.shape[k], "it must be at most " + std::to_string(data.shape[k]));
  }
  const auto strides = api::validate_factors(factors, data.shape, core.shape);
  const factor::StoppingCriteria stopping = api::validate_stopping(options, 0);

  cpu::CpuExecutor executor(options.n_threads, options.poll);
  const auto factor_data = factor::FactorData::from_array(executor, input, {});
  const factor::tucker::Decomposition model =
      factor::tucker::decompose_at_ranks(executor, factor_data, core.shape, stopping);
  api::write_tensor(model.core, factor_data.order, core_strides, core.data);
  constexpr Index kPartCount = get_part_count(api::kFieldOf<T>);
  for (std::size_t k = 0; k < factors.size(); ++k) {
    api::write_factor(factors[k], strides[k], [&](Index i, Index r) {
      return &model.factors[k](i * kPartCount, r * kPartCount);
    });
  }
  return {model.relative_error, model.converged, model.n_iter};
}

#define SCHATTEN_INSTANTIATE(T)                                                                \
  template FitReport cp(const View<const T>&, double*, const std::vector<View<T>>&,            \
                        const CpOptions&);                                                     \
  template FitReport tucker(const View<const T>&, const View<T>&, const std::vector<View<T>>&, \
                            const TuckerOptions&);

SCHATTEN_INSTANTIATE(float)
SCHATTEN_INSTANTIATE(double)
SCHATTEN_INSTANTIATE(std::complex<float>)
SCHATTEN_INSTANTIATE(std::complex<double>)

}  // namespace schatten
