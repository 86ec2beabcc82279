#include "backend/cpu/admm_chunk.hpp"

namespace schatten::backend::cpu {
namespace {

/// A larger weight is a constraint to working precision, and might overflow.
template <class T>
constexpr double kMaxScaledWeight = std::is_same_v<T, float> ? 1e20 : 1e280;

/// Returns weight * value, which is 0 for weight 0 even if `value` is infinite or NaN.
double apply_weight(double weight, double value) { return weight > 0 ? weight * value : 0; }

template <class T>
void clip_to_bounds(const ObservationChunk<T>& chunk, T* x) {
  if (!chunk.lower) return;
  for_each_index(chunk.count, [=](Index i) { x[i] = clip(x[i], chunk.lower[i], chunk.upper[i]); });
}

template <class Loss>
double sum_dual_terms(const Loss& f, const ObservationChunk<double>& chunk, const double* dual) {
  const auto evaluate_unbounded = [=](Index i) {
    return -apply_weight(chunk.weight[i],
                         f.evaluate_conjugate(-dual[i] / chunk.weight[i], chunk.y[i]));
  };
  if (!chunk.lower) return sum_terms(chunk.count, evaluate_unbounded);
  return sum_terms(chunk.count, [=](Index i) {
    const double y = chunk.y[i], weight = chunk.weight[i];
    const double lower = chunk.lower[i], upper = chunk.upper[i];
    const bool at_upper =
        (upper < kInfinity) & (-dual[i] > apply_weight(weight, f.evaluate_slope(upper, y)));
    const bool at_lower =
        (lower > -kInfinity) & (-dual[i] < apply_weight(weight, f.evaluate_slope(lower, y)));
    const double bound = at_upper ? upper : lower;
    const double value_at_bound = apply_weight(weight, f.evaluate(bound, y)) + dual[i] * bound;
    const double interior_value = evaluate_unbounded(i);
    return at_upper | at_lower ? value_at_bound : interior_value;
  });
}

template <class Loss>
void clip_dual(const Loss& f, const ObservationChunk<double>& chunk, const double* x,
               double* dual) {
  const auto clip_entry = [=](Index i) {
    return clip(dual[i], -apply_weight(chunk.weight[i], f.get_max_slope(chunk.y[i])),
                -apply_weight(chunk.weight[i], f.get_min_slope(chunk.y[i])));
  };
  if (!chunk.lower) return for_each_index(chunk.count, [=](Index i) { dual[i] = clip_entry(i); });
  for_each_index(chunk.count, [=](Index i) {
    const double original = dual[i], clipped = clip_entry(i);
    const bool is_bound_active =
        ((original < 0) & (x[i] >= chunk.upper[i])) | ((original > 0) & (x[i] <= chunk.lower[i]));
    dual[i] = is_bound_active ? original : clipped;
  });
}

/// Calls `body(f)` and returns true if the loss `f` couples the two parts of a complex entry. The
/// squared loss and the exact fit are sums over the parts.
template <class T, class Body>
bool visit_modulus_loss(const loss::ScalarLoss& scalar_loss, const ObservationChunk<T>& chunk,
                        Body body) {
  if (!chunk.is_complex) return false;
  if (const auto* f = std::get_if<loss::Absolute>(&scalar_loss)) return body(*f), true;
  if (const auto* f = std::get_if<loss::Huber>(&scalar_loss)) return body(*f), true;
  return false;
}

/// Sets each complex entry of `out` to offset * c + map(|x - c|, weight) times the phase of x - c,
/// where `get_center(i)` is scalar i of c.
template <class T, class Center, class Map>
void map_moduli(const ObservationChunk<T>& chunk, const T* x, Center get_center, T offset, Map map,
                T* out) {
  for_each_index(chunk.count / 2, [=](Index k) {
    const Index i = 2 * k;
    const T real = x[i] - get_center(i), imag = x[i + 1] - get_center(i + 1);
    const T modulus = std::sqrt(real * real + imag * imag), mapped = map(modulus, chunk.weight[i]);
    const T gain = modulus > 0 ? mapped / modulus : 0;
    out[i] = offset * get_center(i) + gain * real;
    out[i + 1] = offset * get_center(i + 1) + gain * imag;
  });
}

}  // namespace

template <class T>
ObservationChunk<T> read_chunk(const ObservationArrays& arrays, Index offset, Index count,
                               Scratch& scratch, double value_scale, double weight_scale) {
  T *y = scratch.allocate_array<T>(count), *weight = scratch.allocate_array<T>(count);
  arrays.values.gather(offset, count, y, value_scale);
  if (arrays.weights) {
    arrays.weights.gather(offset, count, weight,
                          select_min(weight_scale, kMaxScaledWeight<T> / arrays.max_weight));
  } else {
    const auto uniform_weight = static_cast<T>(select_min(weight_scale, kMaxScaledWeight<T>));
    for_each_index(count, [=](Index i) { weight[i] = uniform_weight; });
  }
  if (arrays.mask) {
    T* mask = scratch.allocate_array<T>(count);
    arrays.mask.gather(offset, count, mask);
    for_each_index(count, [=](Index i) { weight[i] = mask[i] != 0 ? weight[i] : 0; });
  }
  const bool is_complex = arrays.values.shape().is_complex();
  if (!arrays.is_complete && is_complex) {
    for_each_index(count / 2, [=](Index k) {
      const T real = y[2 * k], imag = y[2 * k + 1];
      const bool is_number = (real == real) & (imag == imag);
      weight[2 * k] = weight[2 * k + 1] = is_number ? weight[2 * k] : 0;
    });
  }
  if (!arrays.is_complete) {
    for_each_index(count, [=](Index i) {
      const bool is_observed = (y[i] == y[i]) & (weight[i] > 0);
      weight[i] = is_observed ? weight[i] : 0;
      y[i] = is_observed ? y[i] : 0;
    });
  }
  if (!arrays.lower) return {count, y, weight, nullptr, nullptr, is_complex};
  T *lower = scratch.allocate_array<T>(count), *upper = scratch.allocate_array<T>(count);
  arrays.lower.gather(offset, count, lower, value_scale);
  arrays.upper.gather(offset, count, upper, value_scale);
  return {count, y, weight, lower, upper};
}

template ObservationChunk<float> read_chunk(const ObservationArrays&, Index, Index, Scratch&,
                                            double, double);
template ObservationChunk<double> read_chunk(const ObservationArrays&, Index, Index, Scratch&,
                                             double, double);

template <class T>
void apply_loss_prox(const loss::ScalarLoss& scalar_loss, const ObservationChunk<T>& chunk,
                     const T* v, T step, T* x) {
  const auto apply_to_moduli = [&](const auto& f) {
    map_moduli<T>(
        chunk, v, [y = chunk.y](Index i) { return y[i]; }, 1,
        [=](T modulus, T weight) { return f.apply_prox(modulus, T{0}, step * weight); }, x);
  };
  if (visit_modulus_loss(scalar_loss, chunk, apply_to_moduli)) return;
  const auto apply = [&](const auto& f) {
    for_each_index(chunk.count,
                   [=](Index i) { x[i] = f.apply_prox(v[i], chunk.y[i], step * chunk.weight[i]); });
  };
  std::visit(apply, scalar_loss);
  clip_to_bounds(chunk, x);
}

template void apply_loss_prox(const loss::ScalarLoss&, const ObservationChunk<float>&, const float*,
                              float, float*);
template void apply_loss_prox(const loss::ScalarLoss&, const ObservationChunk<double>&,
                              const double*, double, double*);

double evaluate_loss(const loss::ScalarLoss& scalar_loss, const ObservationChunk<double>& chunk,
                     const double* x) {
  double total = 0;
  const auto evaluate_moduli = [&](const auto& f) {
    total = sum_terms(chunk.count / 2, [=](Index k) {
      const double real = x[2 * k] - chunk.y[2 * k], imag = x[2 * k + 1] - chunk.y[2 * k + 1];
      return apply_weight(chunk.weight[2 * k], f.evaluate(std::sqrt(real * real + imag * imag), 0));
    });
  };
  if (visit_modulus_loss(scalar_loss, chunk, evaluate_moduli)) return total;
  const auto evaluate = [&](const auto& f) {
    return sum_terms(chunk.count, [=](Index i) {
      return apply_weight(chunk.weight[i], f.evaluate(x[i], chunk.y[i]));
    });
  };
  return std::visit(evaluate, scalar_loss);
}

double evaluate_dual_loss(const loss::ScalarLoss& scalar_loss,
                          const ObservationChunk<double>& chunk, const double* dual) {
  return std::visit([&](const auto& f) { return sum_dual_terms(f, chunk, dual); }, scalar_loss);
}

void compute_negative_gradient(const loss::ScalarLoss& scalar_loss,
                               const ObservationChunk<double>& chunk, const double* x,
                               double* dual) {
  const auto compute_from_moduli = [&](const auto& f) {
    map_moduli<double>(
        chunk, x, [y = chunk.y](Index i) { return y[i]; }, 0,
        [=](double modulus, double weight) { return -weight * f.evaluate_slope(modulus, 0); },
        dual);
  };
  if (visit_modulus_loss(scalar_loss, chunk, compute_from_moduli)) return;
  const auto compute = [&](const auto& f) {
    for_each_index(chunk.count, [=](Index i) {
      dual[i] = -apply_weight(chunk.weight[i], f.evaluate_slope(x[i], chunk.y[i]));
    });
  };
  std::visit(compute, scalar_loss);
}

void project_dual(const loss::ScalarLoss& scalar_loss, const ObservationChunk<double>& chunk,
                  const double* x, double* dual) {
  const auto clip_moduli = [&](const auto& f) {
    map_moduli<double>(
        chunk, dual, [](Index) { return 0.0; }, 0,
        [=](double modulus, double weight) {
          return select_min(modulus, weight * f.max_abs_slope);
        },
        dual);
  };
  if (visit_modulus_loss(scalar_loss, chunk, clip_moduli)) return;
  std::visit([&](const auto& f) { clip_dual(f, chunk, x, dual); }, scalar_loss);
}

void estimate_minimizers(const loss::ScalarLoss& scalar_loss, const ObservationChunk<double>& chunk,
                         double* x) {
  const auto estimate = [&](const auto& f) {
    for_each_index(chunk.count, [=](Index i) { x[i] = f.estimate_minimizer(chunk.y[i]); });
  };
  std::visit(estimate, scalar_loss);
}

void project_onto_domain(const loss::ScalarLoss& scalar_loss, const ObservationChunk<double>& chunk,
                         double* x) {
  if (std::holds_alternative<loss::Exact>(scalar_loss)) {
    for_each_index(chunk.count, [=](Index i) { x[i] = chunk.weight[i] > 0 ? chunk.y[i] : x[i]; });
  }
  clip_to_bounds(chunk, x);
}

}  // namespace schatten::backend::cpu
