// Kernels of ADMM for problems whose coupling step is a linear system: those with a linear operator
// or with differences. admm_arguments.hpp defines the notation.
//
// No tensor is split across processes, and no kernel allocates. Unless stated otherwise, the
// tensors of one call have the same scalar type and number of entries.
#pragma once

#include "backend/kernels/admm_arguments.hpp"
#include "backend/kernels/admm_observation_arguments.hpp"

namespace schatten::backend {

/// One state of `relax_states`. Different states may have different shapes.
struct RelaxedState {
  const Tensor *state, *prox, *target;  // S_b, Z_b, and X_b from the coupling step
  double step;
};

/// The operations of `combine_entries` on entries a and b.
enum class EntryOperation {
  multiply_magnitude,  // |a| b
  shrink,              // a max(1 - sign(a) b, 0), which is a - |a| b unless that changes sign
  divide,              // a / (b + shift), or 0 if the denominator is 0
};

/// out = out_weight * out + weight * D x, where D takes the forward differences along `mode`, so
/// that `out` is shorter than `x` by 1. With `is_adjoint` it applies D', and `out` is longer by 1.
struct DifferenceProduct {
  const Tensor& x;
  int mode;
  bool is_adjoint;
  double weight, out_weight;  // if `out_weight` is 0, `out` may be uninitialized
  const Tensor& out;
};

/// A diagonal matrix whose entries depend only on the index in `mode`.
struct ModeDiagonal {
  int mode;
  double weight;
  std::span<const double> values;  // nonnegative; multiplied by `weight`
};

/// The matrix shift * I + weight * D'D + the sum of `diagonals`, where D is as above.
struct TridiagonalSystem {
  int mode;
  double weight, shift;
  std::span<const ModeDiagonal> diagonals;  // in modes other than `mode`
};

/// A matrix whose entries are 16-bit integers times a scale for each row, so that it is read up to
/// four times faster. The error of a scalar is at most half its row's scale.
struct QuantizedMatrix {
  Tensor storage;     // in the back end's own layout
  Tensor row_scales;  // float64; infinite for a row with an entry that is not finite
};

/// Products with a C-ordered real or complex matrix A of either precision. The vectors are float64,
/// and have A's field.
struct MatrixProduct {
  const Tensor& matrix;
  const Tensor* x;              // if not null, `image` is first set to scale * A x
  const Tensor& image;          // one entry for each row
  const Tensor* adjoint_image;  // if not null, it is set to scale * A^H image; it may be `x`
  double scale = 1;
  /// If not null, it replaces A, and the arithmetic is float32.
  const QuantizedMatrix* approximation = nullptr;
  /// If not null, `adjoint_image` is that of target - image.
  const Tensor* target = nullptr;
};

class SplitKernels {
 public:
  virtual ~SplitKernels() = default;

  /// Sets `out` to the prox of step * F at `v`, and returns F(out). It computes in float64, and the
  /// tensors may have different scalar types.
  virtual double apply_term_prox(const EntrywiseTerm& term, const Tensor& v, double step,
                                 const Tensor& out) = 0;

  /// Updates each state as `update_admm_state` does, with R_b = target - prox. A sample is taken at
  /// the same relative offset in every state, and scaled by the square root of the state's relative
  /// size. `estimated_loss` is 0.
  virtual AdmmUpdateResult relax_states(std::span<const RelaxedState> states,
                                        const AdmmUpdate& update) = 0;

  /// Clips the float64 `dual` to the range of the negative slopes of F, except where a bound is
  /// active at `x`.
  virtual void project_term_dual(const EntrywiseTerm& term, const Tensor& x,
                                 const Tensor& dual) = 0;

  /// Returns the largest factor in [0, 1] at which `project_term_dual` leaves `dual` unchanged.
  virtual double compute_feasible_dual_scale(const EntrywiseTerm& term, const Tensor& x,
                                             const Tensor& dual) = 0;

  /// Applies `operation` to float64 tensors. `out` may be `a` or `b`.
  virtual void combine_entries(EntryOperation operation, const Tensor& a, const Tensor& b,
                               double shift, const Tensor& out) = 0;

  /// Returns the sum of a * b for float64 tensors.
  virtual double compute_dot_product(const Tensor& a, const Tensor& b) = 0;

  /// Replaces every entry of the float64 `x` by the mean of its fibre along `mode`.
  virtual void average_fibres(const Tensor& x, int mode) = 0;

  virtual void apply_difference(const DifferenceProduct& product) = 0;

  /// Replaces `x` by the solution of `system`, computed in float64. In a fibre whose matrix is
  /// singular, it is the solution whose last entry is 0.
  virtual void solve_tridiagonal(const TridiagonalSystem& system, const Tensor& x) = 0;

  /// Rounds the C-ordered `matrix`. Unlike the other kernels, it allocates.
  virtual QuantizedMatrix quantize_matrix(const Tensor& matrix) = 0;

  /// Computes both products in one pass over the matrix.
  virtual void multiply_matrix(const MatrixProduct& product) = 0;
};

}  // namespace schatten::backend
