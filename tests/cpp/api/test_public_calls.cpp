#include <cmath>
#include <schatten/schatten.hpp>
#include <stdexcept>

#include "check.hpp"

namespace {

using schatten::SolveOptions;

template <class T>
void test_svt_writes_strided_output() {
  const T x[] = {5, 0, 0, 0, 0, 2};  // rows (5, 0, 0) and (0, 0, 2)
  T out[12] = {};
  CHECK(schatten::svt<T>({x, {2, 3}}, 1, 0, {out + 2, {2, 3}, {-2, 4}}) == 2);
  const T expected[12] = {0, 0, 4, 0, 0, 0, 0, 0, 1, 0, 0, 0};
  for (int i = 0; i < 12; ++i) CHECK(std::abs(out[i] - expected[i]) < 1e-5);
}

void test_solve_fortran_matrix_in_place() {
  double x[] = {5, 0, 0, 0, 0, 2};
  const auto report = schatten::solve<double>({x, {2, 3}, {1, 2}}, 3, {x, {2, 3}, {1, 2}},
                                              {.norm = "latent", .tol = 1e-10});
  CHECK(report.converged && std::abs(report.objective - (9 / 2.0 + 4 / 2.0 + 3 * 2)) < 1e-6);
  CHECK(std::abs(x[0] - 2) < 1e-4 && std::abs(x[5]) < 1e-4);
}

void test_solution_satisfies_bounds() {
  const float x[] = {5, 0, 0, 2};
  float out[4];
  schatten::solve<float>({x, {2, 2}}, 0.1, {out, {2, 2}}, {.upper = 3});
  CHECK(out[0] <= 3 && out[0] > 2.99);
}

using Complex = std::complex<double>;

void test_svt_thresholds_complex_values() {
  const Complex x[] = {{3, 4}, 0, 0, {0, -2}};
  Complex out[4];
  CHECK(schatten::svt<Complex>({x, {2, 2}}, 2.5, 0, {out, {2, 2}, {1, 2}}) == 1);
  CHECK(std::abs(out[0] - Complex(1.5, 2)) < 1e-12 && std::abs(out[3]) < 1e-12);
}

/// Fits the outer product of (1, 2, 3) and (1, `last`), with one entry missing.
template <class T>
void test_factor_models_impute_entry(T last) {
  const T x[] = {T(1), last, T(2), T(NAN), T(3), T(3) * last};
  T left[3], right[4], core;
  double weight;
  const std::vector<schatten::View<T>> factors = {{left, {3, 1}}, {right, {2, 1}, {2, 1}}};
  CHECK(schatten::cp<T>({x, {3, 2}}, &weight, factors).converged);
  CHECK(std::abs(T(weight) * left[1] * right[2] - T(2) * last) < 1e-4);
  CHECK(schatten::tucker<T>({x, {3, 2}}, {&core, {1, 1}}, factors).relative_error < 1e-5);
  CHECK(std::abs(core * left[1] * right[2] - T(2) * last) < 1e-4);
}

/// The overlapped norm of a matrix is twice its nuclear norm, and the operator is 2 I.
template <class T>
void test_solve_with_operator(T phase) {
  using Operator = schatten::LinearOperator<T>;
  const T data[4] = {T(6) * phase, 0, 0, phase},
          matrix[16] = {2, 0, 0, 0, 0, 2, 0, 0, 0, 0, 2, 0, 0, 0, 0, 2};
  const auto multiply = [](const auto* x, auto* image) {
    for (int i = 0; i < 4; ++i) image[i] = 2.0 * x[i];
  };
  const auto solve = [&](const Operator& linear_operator,
                         const SolveOptions& options = {.tol = 1e-6}) {
    T out[4];
    CHECK(schatten::solve<T>({data, {4}}, linear_operator, 2, {out, {2, 2}}, options).converged);
    CHECK(std::abs(out[0] - T(2) * phase) < 1e-2 && std::abs(out[3]) < 1e-2);
  };
  solve({.matrix = {matrix, {4, 4}}});
  solve({.apply = multiply, .apply_adjoint = multiply});
  CHECK(throws<std::invalid_argument>([&] { solve({.matrix = {matrix, {2, 8}}}); }));
  CHECK(throws<std::invalid_argument>([&] { solve({.apply = multiply}); }));
  const bool rejects_bounds = throws<std::invalid_argument>(
      [&] { solve({.matrix = {matrix, {4, 4}}}, {.upper = 9, .tol = 1e-6}); });
  CHECK(rejects_bounds == !std::is_floating_point_v<T>);
}

void test_cp_rejects_invalid_arguments() {
  Complex x[4] = {}, out[4];
  double weight;
  const auto is_cp_rejected = [&](std::ptrdiff_t length, const schatten::CpOptions& options) {
    return throws<std::invalid_argument>([&] {
      schatten::cp<Complex>({x, {2, 2}}, &weight, {{out, {2, 1}}, {out + 2, {length, 1}}}, options);
    });
  };
  CHECK(!is_cp_rejected(2, {}) && weight == 0);
  CHECK(is_cp_rejected(1, {}) && is_cp_rejected(2, {.ridge = -1}));
  CHECK(is_cp_rejected(2, {.nonnegative = true}));
}

bool is_rejected(const SolveOptions& options, const char* expected_message, double lam = 1,
                 const std::vector<std::ptrdiff_t>& shape = {2, 2}) {
  const double x[] = {1, 2, 3, 4};
  double out[] = {7, 7, 7, 7};
  try {
    schatten::solve<double>({x, shape}, lam, {out, shape}, options);
  } catch (const std::invalid_argument& error) {
    return std::string(error.what()).find(expected_message) != std::string::npos && out[0] == 7;
  }
  return false;
}

void test_rejects_invalid_arguments() {
  CHECK(is_rejected({}, "lam=-1", -1));
  CHECK(is_rejected({}, "at least 2 modes", 1, {4}));
  CHECK(is_rejected({}, "data.shape[1]=0", 1, {2, 0}));
  CHECK(is_rejected({}, "overflows", 1, {1L << 40, 1L << 40}));
  CHECK(is_rejected({.norm = "nuclear"}, "norm='nuclear'"));
  CHECK(is_rejected({.p = 0.5}, "p=0.5"));
  CHECK(is_rejected({.weights = {1}}, "one for each mode"));
  CHECK(is_rejected({.weights = {0, 0}}, "no mode"));
  CHECK(is_rejected({.loss = "cubic"}, "cubic"));
  CHECK(is_rejected({.lower = 2, .upper = 1}, "lower=2"));
}

void test_limits_and_restores_blas_threads() {
  static std::vector<int> settings;
  schatten::control_blas_threads([] { return 8; }, [](int count) { settings.push_back(count); });
  std::vector<double> entries(100 * 100, 1);
  double* x = entries.data();
  schatten::svt<double>({x, {100, 100}}, 1, 0, {x, {100, 100}});
  schatten::svt<double>({x, {2, 2}}, 1, 0, {x, {2, 2}}, 2);  // too small for BLAS to use threads
  CHECK(settings.empty());
  schatten::svt<double>({x, {100, 100}}, 1, 0, {x, {100, 100}}, 2);
  CHECK((settings == std::vector{1, 8}));
}

}  // namespace

int main() {
  test_svt_writes_strided_output<float>();
  test_svt_writes_strided_output<double>();
  test_solve_fortran_matrix_in_place();
  test_solution_satisfies_bounds();
  test_svt_thresholds_complex_values();
  test_factor_models_impute_entry(-2.0f);
  test_factor_models_impute_entry(Complex(1, 2));
  test_solve_with_operator(-1.0f);
  test_solve_with_operator(Complex(0.6, 0.8));
  test_cp_rejects_invalid_arguments();
  test_rejects_invalid_arguments();
  test_limits_and_restores_blas_threads();
}
