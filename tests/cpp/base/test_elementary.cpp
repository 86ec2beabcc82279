#include <cmath>

#include "check.hpp"
#include "loss/scalar_losses.hpp"

namespace {

using namespace schatten;

template <class T>
void check_exp_and_log() {
  const double eps = std::numeric_limits<T>::epsilon();
  for (T x = -80; x < 80; x += T(0.0137)) {
    CHECK(std::abs(simd_exp(x) / std::exp(double{x}) - 1) < 4 * eps);
    const T y = std::exp(x);
    CHECK(std::abs(simd_log(y) - std::log(double{y})) < 4 * eps * std::abs(x) + 1e-300);
  }
}

/// At x = prox(v), one more Newton step on s f'(x) + x - v must change nothing.
template <class T, class F, class Curvature>
void check_prox(F f, Curvature curvature, std::initializer_list<T> observations) {
  for (T y : observations) {
    for (T s = T(1e-6); s < T(1e4); s *= 3) {
      for (T v = -30; v < 30; v += T(0.37)) {
        const double x = f.apply_prox(v, y, s);
        const double step = (s * f.evaluate_slope(x, y) + x - v) / (1 + s * curvature(x));
        CHECK(std::abs(step) < 2000 * std::numeric_limits<T>::epsilon());
      }
    }
  }
}

template <class T>
void test_elementary_functions() {
  check_exp_and_log<T>();
  check_prox<T>(loss::Poisson{}, [](double x) { return std::exp(x); }, {0, 1, 40});
  check_prox<T>(loss::Logistic{}, [](double x) { return 0.25 / std::pow(std::cosh(x / 2), 2); },
                {0, T(0.3), 1});
}

}  // namespace

int main() {
  test_elementary_functions<float>();
  test_elementary_functions<double>();
}
