// The public `solve` call: validates its arguments as Python does, and runs the convex solver.
#include <array>
#include <schatten/schatten.hpp>
#include <stdexcept>

#include "api/validation.hpp"
#include "backend/cpu/cpu_executor.hpp"
#include "convex/problem/weight_validation.hpp"
#include "convex/solver.hpp"

namespace schatten::api {
namespace {

constexpr Index kScanChunkSize = 512;  // entries validated at a time

/// Requires every entry to be finite and at least `min_value`.
void require_entries(const StridedView& x, double min_value, const std::string& name,
                     const std::string& constraint) {
  std::array<double, kScanChunkSize> chunk;
  for (Index offset = 0; offset < x.size(); offset += kScanChunkSize) {
    const Index count = select_min(kScanChunkSize, x.size() - offset);
    x.gather(offset, count, chunk.data());
    for (Index i = 0; i < count; ++i) {
      if (std::isfinite(chunk[i]) && chunk[i] >= min_value) continue;
      const ModeOrder order = make_identity_order(std::ssize(x.shape()));
      require_argument(false, name + format_index(offset + i, x.shape(), order), chunk[i],
                       constraint);
    }
  }
}

StridedView validate_entry_weights(const View<const double>& view, const Shape& shape) {
  if (!view.data) return {};
  if (view.shape != shape) throw std::invalid_argument("entry_weights.shape must equal the data's");
  const StridedView weights = validate_view(view, "entry_weights", shape.size() == 1);
  require_entries(weights, 0, "entry_weights", "each must be finite and at least 0");
  return weights;
}

convex::InitialPoint validate_initial_point(const StridedView& out) {
  require_entries(out, -kInfinity, "out", "with warm_start every entry must be finite");
  return {.components = {out}};
}

convex::Norm validate_norm(const SolveOptions& options, Index order) {
  const bool is_latent = options.norm == "latent";
  if (!is_latent && options.norm != "overlapped") {
    throw std::invalid_argument("norm='" + options.norm + "': it must be 'overlapped' or 'latent'");
  }
  require_argument(options.p >= 1, "p", options.p, "it must be at least 1");
  require_argument(options.q >= 1, "q", options.q, "it must be at least 1");
  const auto weights = options.weights.empty() ? std::vector<double>(order, 1) : options.weights;
  require_argument(std::ssize(weights) == order, "weights.size()", weights.size(),
                   "there must be one for each mode, or none");
  const auto family = is_latent ? convex::NormFamily::latent : convex::NormFamily::overlapped;
  convex::validate_mode_weights(weights, family);
  return {family, options.p, options.q, weights};
}

void validate_scalar_options(double lam, const SolveOptions& options) {
  require_finite_nonnegative("lam", lam);
  require_finite_nonnegative("tol", options.tol);
  require_argument(options.delta > 0 && options.delta < kInfinity, "delta", options.delta,
                   "it must be positive and finite");
  require_argument(options.alpha > 0, "alpha", options.alpha, "it must be positive");
  require_argument(options.alpha == kInfinity || (options.norm == "latent" && lam > 0), "alpha",
                   options.alpha, "a finite alpha requires norm='latent' and lam > 0");
  require_argument(options.max_iter >= 1, "max_iter", options.max_iter, "it must be at least 1");
  require_argument(options.n_threads >= 0, "n_threads", options.n_threads, "it must be at least 0");
  require_argument(
      options.lower <= options.upper && options.lower < kInfinity && options.upper > -kInfinity,
      "lower", options.lower,
      "the interval from lower to upper=" + format_number(options.upper) +
          " must contain a finite number");
}

template <class T>
convex::LinearOperator validate_operator(const LinearOperator<T>& linear_operator, Index row_count,
                                         const View<T>& out) {
  convex::LinearOperator result{.shape = validate_view(out, "out").shape()};
  const View<const T>& matrix = linear_operator.matrix;
  if (matrix.data) {
    validate_shape(matrix, {row_count, count_entries(out.shape)}, "linear_operator.matrix");
    result.matrix = validate_view(matrix, "linear_operator.matrix");
    return result;
  }
  if (!linear_operator.apply || !linear_operator.apply_adjoint) {
    throw std::invalid_argument("linear_operator needs a matrix, or both apply and apply_adjoint");
  }
  const auto wrap = [](const auto& function) {
    using Scalar = typename LinearOperator<T>::Scalar;
    return [&function](const Tensor& x, const Tensor& image) {
      function(static_cast<const Scalar*>(x.address()), static_cast<Scalar*>(image.address()));
    };
  };
  result.apply = wrap(linear_operator.apply);
  result.apply_adjoint = wrap(linear_operator.apply_adjoint);
  return result;
}

/// `linear_operator` is null if there is none.
template <class T>
SolveReport solve_problem(const View<const T>& data, const LinearOperator<T>* linear_operator,
                          double lam, const View<T>& out, const SolveOptions& options) {
  const Shape& shape = linear_operator ? out.shape : data.shape;
  convex::Problem problem{
      .data = validate_view(data, "data", linear_operator != nullptr),
      .entry_weights = validate_entry_weights(options.entry_weights, data.shape),
      .loss = {options.loss, options.delta},
      .alpha = options.alpha};
  const Shape strides = validate_output_strides(out, shape);
  problem.norm = validate_norm(options, std::ssize(shape));
  validate_scalar_options(lam, options);
  if (linear_operator)
    problem.linear_operator = validate_operator(*linear_operator, data.shape[0], out);
  const PartOf<T> lower = options.lower, upper = options.upper;
  if (lower > -kInfinity || upper < kInfinity) {
    const Shape zero_strides(shape.size(), 0);
    problem.lower = validate_view(View<const PartOf<T>>{&lower, shape, zero_strides}, "lower");
    problem.upper = validate_view(View<const PartOf<T>>{&upper, shape, zero_strides}, "upper");
  }
  const convex::InitialPoint start = options.warm_start
                                         ? validate_initial_point(validate_view(out, "out"))
                                         : convex::InitialPoint();

  cpu::CpuExecutor executor(options.n_threads, options.poll);
  convex::Solver solver({.tol = options.tol, .max_iter = options.max_iter});
  solver.set_problem(executor, problem);
  const convex::Solution solution = solver.solve(executor, lam, start);
  write_tensor(solution.tensor, solution.order, strides, out.data);
  return {solution.objective, solution.gap, solution.status == convex::SolverStatus::converged,
          std::ssize(solution.history), solution.ranks};
}

}  // namespace
}  // namespace schatten::api

namespace schatten {

template <class T>
SolveReport solve(const View<const T>& data, double lam, const View<T>& out,
                  const SolveOptions& options) {
  return api::solve_problem<T>(data, nullptr, lam, out, options);
}

template <class T>
SolveReport solve(const View<const T>& data, const LinearOperator<T>& linear_operator, double lam,
                  const View<T>& out, const SolveOptions& options) {
  return api::solve_problem(data, &linear_operator, lam, out, options);
}

#define SCHATTEN_INSTANTIATE_SOLVE(T)                                                            \
  template SolveReport solve(const View<const T>&, double, const View<T>&, const SolveOptions&); \
  template SolveReport solve(const View<const T>&, const LinearOperator<T>&, double,             \
                             const View<T>&, const SolveOptions&);

SCHATTEN_INSTANTIATE_SOLVE(float)
SCHATTEN_INSTANTIATE_SOLVE(double)
SCHATTEN_INSTANTIATE_SOLVE(std::complex<float>)
SCHATTEN_INSTANTIATE_SOLVE(std::complex<double>)

}  // namespace schatten
