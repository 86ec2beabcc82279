// The losses f(x, y) of a single entry. Each is convex in x, with minimum 0.
//
// A loss is a trivially copyable struct that any back end can inline into its kernels. It has
//   kTraits                           a `LossTraits`
//   evaluate(x, y)                    f(x, y)
//   evaluate_slope(x, y)              a subgradient of f with respect to x
//   get_min_slope(y)                  the infimum of the subgradients
//   get_max_slope(y)                  their supremum
//   evaluate_conjugate(g, y)          max over x of g x - f(x, y), for g between those two
//   apply_prox(v, y, step)            argmin over x of step f(x, y) + (x - v)^2 / 2, for step >= 0
//   estimate_minimizer(y)             a finite x with a small loss
// These use selections instead of branches, so that loops over them vectorize. A new loss is also
// listed in `ScalarLoss` below and named in `make_loss`.
#pragma once

#include <cmath>
#include <variant>

#include "base/elementary_functions.hpp"

namespace schatten::loss {

struct LossTraits {
  /// The degree of homogeneity, f(c x, c y) = c^degree f(x, y), or 0 if f is not homogeneous.
  int degree = 0;
  bool is_smooth = true;
  /// The range of valid observations y.
  double min_value = -kInfinity, max_value = kInfinity;
};

/// Base of the losses that are even functions of the residual x - y.
struct ResidualLoss {
  double max_abs_slope = kInfinity;
  double get_min_slope(double) const { return -max_abs_slope; }
  double get_max_slope(double) const { return max_abs_slope; }
  double estimate_minimizer(double y) const { return y; }
};

struct Squared : ResidualLoss {
  static constexpr LossTraits kTraits{.degree = 2};
  double evaluate(double x, double y) const { return (x - y) * (x - y) / 2; }
  double evaluate_slope(double x, double y) const { return x - y; }
  double evaluate_conjugate(double g, double y) const { return g * (y + g / 2); }
  template <class T>
  T apply_prox(T v, T y, T step) const {
    return y + (v - y) / (1 + step);
  }
};

struct Absolute : ResidualLoss {
  static constexpr LossTraits kTraits{.degree = 1, .is_smooth = false};
  Absolute() : ResidualLoss{1} {}
  double evaluate(double x, double y) const { return std::abs(x - y); }
  double evaluate_slope(double x, double y) const {
    return (x > y ? 1.0 : 0.0) - (x < y ? 1.0 : 0.0);
  }
  double evaluate_conjugate(double g, double y) const { return g * y; }
  template <class T>
  T apply_prox(T v, T y, T step) const {
    return clip(y, v - step, v + step);
  }
};

/// Quadratic for |x - y| <= max_abs_slope, and linear beyond.
struct Huber : ResidualLoss {
  static constexpr LossTraits kTraits{.degree = 2};
  double evaluate(double x, double y) const {
    const double clipped = select_min(std::abs(x - y), max_abs_slope);
    return clipped * (std::abs(x - y) - clipped / 2);
  }
  double evaluate_slope(double x, double y) const {
    return clip(x - y, -max_abs_slope, max_abs_slope);
  }
  double evaluate_conjugate(double g, double y) const { return Squared().evaluate_conjugate(g, y); }
  template <class T>
  T apply_prox(T v, T y, T step) const {
    const T max_change = step * T(select_min<double>(max_abs_slope, std::numeric_limits<T>::max()));
    return clip(Squared().apply_prox(v, y, step), v - max_change, v + max_change);
  }
};

/// The constraint x = y, which replaces the loss at lam = 0. It is evaluated only where it holds.
struct Exact : ResidualLoss {
  static constexpr LossTraits kTraits{.degree = 1, .is_smooth = false};
  double evaluate(double, double) const { return 0; }
  double evaluate_slope(double x, double y) const {
    return x > y ? kInfinity : x < y ? -kInfinity : 0;
  }
  double evaluate_conjugate(double g, double y) const { return g * y; }
  template <class T>
  T apply_prox(T v, T y, T step) const {
    return step > 0 ? y : v;
  }
};

inline double compute_x_log_x(double x) { return x > 0 ? x * simd_log(x) : 0; }

/// Returns the next iterate of Halley's method from a function's value and derivatives at `x`.
template <class T>
T apply_halley_step(T x, T value, T first_derivative, T second_derivative) {
  const T newton_step = value / first_derivative;
  return x - newton_step / (1 - newton_step * second_derivative / (2 * first_derivative));
}

/// Returns the root of x + s exp(x) = c for s > 0. The error is 0.6 at the initial point, and 0.02,
/// 1e-6 and 1e-19 after 1, 2 and 3 steps.
template <int StepCount, class T>
T solve_exponential_equation(T c, T s) {
  const T shift = simd_log(s), target = c + shift;
  T u = select_min(target, simd_log(select_max(target, T(1))));
#pragma GCC unroll 4
  for (int step = 0; step < StepCount; ++step) {
    const T exponential = simd_exp(u);
    u = apply_halley_step(u, u + exponential - target, 1 + exponential, exponential);
  }
  return u - shift;
}

template <class T>
inline constexpr int kHalleyStepCount = std::is_same_v<T, float> ? 2 : 3;

/// Half the deviance of a count y with mean exp(x).
struct Poisson {
  static constexpr LossTraits kTraits{.min_value = 0};
  double evaluate(double x, double y) const { return simd_exp(x) - y * x + compute_x_log_x(y) - y; }
  double evaluate_slope(double x, double y) const { return simd_exp(x) - y; }
  double get_min_slope(double y) const { return -y; }
  double get_max_slope(double) const { return kInfinity; }
  double evaluate_conjugate(double g, double y) const {
    return compute_x_log_x(y + g) - compute_x_log_x(y) - g;
  }
  double estimate_minimizer(double y) const { return simd_log(y + 0.5); }
  template <class T>
  T apply_prox(T v, T y, T step) const {
    const T root = solve_exponential_equation<kHalleyStepCount<T>>(v + step * y, step);
    return step > 0 ? root : v;
  }
};

/// Half the deviance of a label or proportion y with log-odds x.
struct Logistic {
  static constexpr LossTraits kTraits{.min_value = 0, .max_value = 1};
  static double compute_negative_entropy(double y) {
    return compute_x_log_x(y) + compute_x_log_x(1 - y);
  }
  double evaluate(double x, double y) const {
    return select_max(x, 0.0) - y * x + simd_log(1 + simd_exp(-std::abs(x))) +
           compute_negative_entropy(y);
  }
  double evaluate_slope(double x, double y) const { return 1 / (1 + simd_exp(-x)) - y; }
  double get_min_slope(double y) const { return -y; }
  double get_max_slope(double y) const { return 1 - y; }
  double evaluate_conjugate(double g, double y) const {
    return compute_negative_entropy(y + g) - compute_negative_entropy(y);
  }
  double estimate_minimizer(double y) const { return 2 * y - 1; }
  template <class T>
  T apply_prox(T v, T y, T step) const {
    // Reflect the problem so that its root is negative, where the sigmoid is close to exp.
    const bool is_reflected = v + step * y > step / 2;
    const T c = is_reflected ? step * (1 - y) - v : v + step * y;
    T x = select_min(solve_exponential_equation<1>(c, step), T(0));
#pragma GCC unroll 4
    for (int iteration = 0; iteration < kHalleyStepCount<T>; ++iteration) {
      const T odds = simd_exp(x), probability = odds / (1 + odds),
              curvature = step * probability * (1 - probability);
      x = apply_halley_step(x, x + step * probability - c, 1 + curvature,
                            curvature * (1 - 2 * probability));
    }
    return step > 0 ? (is_reflected ? -x : x) : v;
  }
};

/// The description of a loss that kernels receive. A back end dispatches on it with `std::visit`.
using ScalarLoss = std::variant<Squared, Absolute, Huber, Exact, Poisson, Logistic>;

}  // namespace schatten::loss
