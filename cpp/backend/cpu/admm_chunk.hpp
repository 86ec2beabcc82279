// Operations of an `EntrywiseTerm` on one chunk of entries, from which the ADMM kernels are built.
#pragma once

#include "backend/kernels/admm_observation_arguments.hpp"
#include "base/arena.hpp"

namespace schatten::backend::cpu {

/// A missing entry has weight 0 and y = 0. `lower` and `upper` are null if there are no bounds.
template <class T>
struct ObservationChunk {
  Index count;
  const T *y, *weight, *lower, *upper;
  bool is_complex = false;  // if true, each pair of scalars is one entry
};

/// Reads `count` local entries from `offset` on into `scratch`, with scaled values and weights.
template <class T>
ObservationChunk<T> read_chunk(const ObservationArrays& arrays, Index offset, Index count,
                               Scratch& scratch, double value_scale = 1, double weight_scale = 1);

template <class T>
ObservationChunk<T> read_chunk(const EntrywiseTerm& term, Index offset, Index count,
                               Scratch& scratch) {
  return read_chunk<T>(*term.arrays, offset, count, scratch, term.value_scale, term.weight_scale);
}

/// Sets x = argmin F(x) + |x - v|^2 / (2 step).
template <class T>
void apply_loss_prox(const loss::ScalarLoss& scalar_loss, const ObservationChunk<T>& chunk,
                     const T* v, T step, T* x);

/// Returns F(x), for an `x` in the domain of F.
double evaluate_loss(const loss::ScalarLoss& scalar_loss, const ObservationChunk<double>& chunk,
                     const double* x);

/// Returns the minimum over x of F(x) + <dual, x>.
double evaluate_dual_loss(const loss::ScalarLoss& scalar_loss,
                          const ObservationChunk<double>& chunk, const double* dual);

/// Sets dual = -grad F(x), ignoring the bounds.
void compute_negative_gradient(const loss::ScalarLoss& scalar_loss,
                               const ObservationChunk<double>& chunk, const double* x,
                               double* dual);

/// Clips `dual` to the range of the negative slopes, except where a bound on `x` is active.
void project_dual(const loss::ScalarLoss& scalar_loss, const ObservationChunk<double>& chunk,
                  const double* x, double* dual);

/// Sets each entry of `x` to an approximate minimizer of its own loss.
void estimate_minimizers(const loss::ScalarLoss& scalar_loss, const ObservationChunk<double>& chunk,
                         double* x);

/// Moves `x` to the nearest point at which F is finite.
void project_onto_domain(const loss::ScalarLoss& scalar_loss, const ObservationChunk<double>& chunk,
                         double* x);

/// Sets to += scale * from.
inline void add_scaled_chunk(double* to, double scale, const double* from, Index count) {
  for_each_index(count, [=](Index i) { to[i] += scale * from[i]; });
}

inline double* allocate_zero_chunk(Scratch& scratch, Index count) {
  double* values = scratch.allocate_array<double>(count);
  for_each_index(count, [=](Index i) { values[i] = 0; });
  return values;
}

}  // namespace schatten::backend::cpu
