// For a multiplier theta_k, the result of group k is the prox of step * weight * theta_k * |.|_p.
// As theta_k increases, that result follows a path from the values to zero. The solution is the
// point on each path at which theta is a subgradient of the l_q norm of the norms weight * |z|_p.
#include "convex/problem/mixed_norm.hpp"

#include <algorithm>
#include <cmath>

#include "base/elementary_functions.hpp"

namespace schatten::convex {
namespace {

struct RootFindingOptions {
  /// On the root in [0, 1] and on the function value; a few unit roundoffs.
  double tolerance = 1e-15;
  /// On a Newton step. The next step would be its square, which is below the unit roundoff.
  double newton_tolerance = 1e-8;
  /// More than bisection needs to reach `tolerance`.
  int max_iteration_count = 100;
};

constexpr RootFindingOptions kOptions;

/// Finds the root in [0, 1] of an increasing function from its values at 0 and 1, by Chandrupatla's
/// method: inverse quadratic interpolation where that is safe, else bisection. The last call of `f`
/// is at the root.
template <class Function>
void find_root(double at_zero, double at_one, Function f) {
  if (at_zero >= 0 || at_one <= 0) return void(f(at_zero >= 0 ? 0 : 1));
  // The root lies between a, the newest point, and b. c is the most recently discarded point.
  double a = 0, fa = at_zero, b = 1, fb = at_one, t = clip(fa / (fa - fb), 0.01, 0.99);
  for (int iteration = 0; iteration < kOptions.max_iteration_count; ++iteration) {
    const double x = a + t * (b - a), fx = f(x);
    double c = a, fc = fa;
    if ((fx > 0) != (fa > 0)) c = std::exchange(b, a), fc = std::exchange(fb, fa);
    a = x, fa = fx;
    const double min_t = kOptions.tolerance / std::abs(b - a);
    if (std::abs(fx) <= kOptions.tolerance || min_t > 0.5) return;
    const double xi = (a - b) / (c - b), phi = (fa - fb) / (fc - fb);
    const bool can_interpolate = phi * phi < xi && (1 - phi) * (1 - phi) < 1 - xi;
    t = can_interpolate
            ? fa / (fb - fa) * fc / (fb - fc) + (c - a) / (b - a) * fa / (fc - fa) * fb / (fc - fb)
            : 0.5;
    t = clip(t, min_t, 1 - min_t);
  }
}

/// Sets `roots` to the solution r of r + c r^power = value for each value, with power > 1. c is
/// such that the root for the largest value is `fraction` times that value.
void solve_power_equation(VectorMap values, double fraction, double power, double* roots) {
  const double max_root = fraction * values[0], excess = values[0] - max_root;
  const double* value = values.data();
  if (max_root <= 0 || excess <= 0) {
    return convert_values(value, values.size(), roots, max_root > 0);
  }
  // With u = r / max_root the equation is max_root u + excess u^power = value. It is convex, so
  // Newton's method decreases monotonically from the smaller of the two single-term solutions.
  for_each_index(values.size(), [=](Index i) {
    roots[i] = select_min(value[i] / max_root, simd_exp(simd_log(value[i] / excess) / power));
  });
  for (int iteration = 0; iteration < kOptions.max_iteration_count; ++iteration) {
    const double change = sum_terms(values.size(), [=](Index i) {
      const double u = roots[i], nonlinear = excess * simd_exp((power - 1) * simd_log(u));
      const double step = ((max_root + nonlinear) * u - value[i]) / (max_root + power * nonlinear);
      roots[i] = u - step;
      return std::abs(step);
    });
    if (change * power < kOptions.newton_tolerance) break;
  }
  convert_values(roots, values.size(), roots, max_root);
}

struct ProxPathPoint {
  double norm, theta;  // weight * |z|_p, and the multiplier
};

/// The results of one group for all multipliers. Each evaluation overwrites the group's result.
class ProxPath {
 public:
  ProxPath(const NormGroup& group, Scratch& scratch)
      : group_(group),
        shrinkage_(allocate_vector(scratch, group.values.size())),
        max_norm_(group.weight * compute_lp_norm(group.values, group.p)),
        max_theta_(compute_multiplier(group.values)) {}

  double max_norm() const { return max_norm_; }
  double max_theta() const { return max_theta_; }

  /// Returns the point at which `residual(point)`, which increases along the path, is 0.
  template <class Residual>
  ProxPathPoint find_point(Residual residual) {
    ProxPathPoint point{};
    find_root(residual(ProxPathPoint{max_norm_, 0}), residual(ProxPathPoint{0, max_theta_}),
              [&](double fraction) { return residual(point = evaluate_point(fraction)); });
    return point;
  }

 private:
  double compute_multiplier(VectorMap shrinkage) const {
    return compute_lp_norm(shrinkage, compute_dual_exponent(group_.p)) /
           (group_.step * group_.weight);
  }

  /// Returns the point at which the largest value is reduced by `fraction` of itself.
  ProxPathPoint evaluate_point(double fraction) {
    VectorMap values = group_.values, result = group_.result;
    const double p = group_.p;
    if (p == 1) {
      result = (values.array() - fraction * values[0]).max(0.0);
    } else if (p == kInfinity) {
      result = values.cwiseMin((1 - fraction) * values[0]);
    } else if (p == 2) {
      result = (1 - fraction) * values;
    } else if (p > 2) {
      solve_power_equation(values, 1 - fraction, p - 1, result.data());
    } else {
      solve_power_equation(values, fraction, 1 / (p - 1), shrinkage_.data());
      result = (values - shrinkage_).cwiseMax(0);
    }
    shrinkage_ = (values - result).cwiseMax(0);
    return {group_.weight * compute_lp_norm(result, p), compute_multiplier(shrinkage_)};
  }

  const NormGroup& group_;
  VectorMap shrinkage_;  // values - result
  double max_norm_, max_theta_;
};

/// Returns the residual of theta = (norm / total)^(q - 1), which increases along a `ProxPath`.
double compute_subgradient_residual(ProxPathPoint point, double total, double q) {
  if (total <= 0) return -1.0;
  if (q == kInfinity) return 1 - point.norm / total;
  // Of the two equivalent forms, use the one whose power cannot overflow.
  return q > 2 ? std::pow(point.theta, compute_dual_exponent(q) - 1) - point.norm / total
               : point.theta - std::pow(point.norm / total, q - 1);
}

}  // namespace

double compute_dual_exponent(double p) {
  return p == 1 ? kInfinity : p == kInfinity ? 1 : p / (p - 1);
}

double compute_lp_norm(VectorMap values, double p) {
  if (p == 1 || values.size() == 0) return values.sum();
  const double max_value = values.maxCoeff();
  if (p == kInfinity || max_value == 0 || max_value == kInfinity) return max_value;
  if (p == 2) return max_value * (values / max_value).norm();
  const double total = sum_terms(values.size(), [=, value = values.data()](Index i) {
    return simd_exp(p * simd_log(value[i] / max_value));
  });
  return max_value * std::pow(total, 1 / p);
}

void apply_mixed_norm_prox(std::span<const NormGroup> groups, double q, Scratch scratch) {
  if (q == 1 && std::ranges::all_of(groups, [](const NormGroup& group) { return group.p == 1; })) {
    for (NormGroup group : groups) {
      group.result = (group.values.array() - group.step * group.weight).max(0.0);
    }
    return;
  }
  const Index count = std::ssize(groups);
  const std::span paths(scratch.allocate_array<ProxPath>(count), groups.size());
  VectorMap norms = allocate_vector(scratch, count), thetas = allocate_vector(scratch, count);
  for (Index k = 0; k < count; ++k) {
    std::construct_at(&paths[k], groups[k], scratch);
    norms[k] = paths[k].max_norm();
    thetas[k] = paths[k].max_theta();
  }
  if (q == 1) {
    for (ProxPath& path : paths) path.find_point([](ProxPathPoint p) { return p.theta - 1; });
    return;
  }
  // For a total norm T, theta_k = (norm_k / T)^(q - 1). The solution has |theta|_q* = 1.
  const double max_total = compute_lp_norm(norms, q), dual_q = compute_dual_exponent(q);
  find_root(-1, compute_lp_norm(thetas, dual_q) - 1, [&](double fraction) {
    const auto residual = [q, total = (1 - fraction) * max_total](ProxPathPoint point) {
      return compute_subgradient_residual(point, total, q);
    };
    for (Index k = 0; k < count; ++k) thetas[k] = paths[k].find_point(residual).theta;
    return compute_lp_norm(thetas, dual_q) - 1;
  });
}

}  // namespace schatten::convex
