// Householder reduction to a real tridiagonal matrix, then the QL iteration. Its shifts are
// explicit, so that a sweep passes through the zeros of matrices that have converged further than
// others. The rotations are recorded, and later applied to a few rows at a time, which stay in the
// L1 cache.
#include "backend/cpu/batched_eigensolver.hpp"

#include <algorithm>
#include <cmath>

#ifdef __GNUC__
// The functions that take vectors by value are local to this file, and are always inlined.
#pragma GCC diagnostic ignored "-Wpsabi"

namespace schatten::backend::cpu {
namespace {

constexpr Index kLanes = kEigensolverBatchSize;
/// An off-diagonal entry below this is 0. The matrices are scaled to a largest entry of 1.
constexpr float kNegligibleEntry = 3e-8f;
/// The squares of smaller numbers would be subnormal.
constexpr float kMinSquaredNorm = 1e-30f;
/// The rotations that may be recorded, over order^2. The iteration typically needs 1.
constexpr Index kRotationCapacity = 4;

using Real = float __attribute__((vector_size(sizeof(float) * kLanes)));

struct Complex {
  Real real, imag;
  [[gnu::always_inline]] Complex operator+(const Complex& z) const {
    return {real + z.real, imag + z.imag};
  }
  [[gnu::always_inline]] Complex operator-(const Complex& z) const {
    return {real - z.real, imag - z.imag};
  }
  [[gnu::always_inline]] Complex operator*(const Real& x) const { return {real * x, imag * x}; }
  [[gnu::always_inline]] Complex operator*(const Complex& z) const {
    return {real * z.real - imag * z.imag, real * z.imag + imag * z.real};
  }
};

[[gnu::always_inline]] inline Real conjugate(const Real& x) { return x; }
[[gnu::always_inline]] inline Complex conjugate(const Complex& z) { return {z.real, -z.imag}; }

/// Returns the real part, or with `part` 1 the imaginary part.
[[gnu::always_inline]] inline Real& get_part(Real& x, Index = 0) { return x; }
[[gnu::always_inline]] inline Real& get_part(Complex& z, Index part = 0) {
  return part == 0 ? z.real : z.imag;
}

template <class Scalar>
[[gnu::always_inline]] inline Real compute_squared_modulus(const Scalar& x) {
  Scalar product = x * conjugate(x);
  return get_part(product);
}

[[gnu::always_inline]] inline Real compute_root(const Real& x) {
  Real root;
  for (Index lane = 0; lane < kLanes; ++lane) root[lane] = std::sqrt(x[lane]);
  return root;
}

struct Rotation {
  Real cosine, sine;
};

/// `Scalar` is `Real` or `Complex`.
template <class Scalar>
class BatchedEigensolver {
 public:
  static constexpr Index kPartCount = sizeof(Scalar) / sizeof(Real);
  /// Rows that are transformed together, to hide the latency of the multiplications.
  static constexpr Index kRowCount = 4 / kPartCount;

  BatchedEigensolver(Index order, Scratch& scratch)
      : n_(order),
        triangle_(scratch.allocate_array<Scalar>(n_ * (n_ + 1) / 2)),
        factors_(scratch.allocate_array<Scalar>(n_)),
        rows_(scratch.allocate_array<Scalar>(kRowCount * n_)),
        diagonal_(scratch.allocate_array<Real>(n_)),
        subdiagonal_(scratch.allocate_array<Real>(n_)),
        rotations_(scratch.allocate_array<Rotation>(kRotationCapacity * n_ * n_)),
        sweep_ends_(scratch.allocate_array<Index>(kRotationCapacity * n_ * n_)) {}

  bool decompose(std::span<float* const> matrices, std::span<float* const> values) {
    const Real scales = load_matrices(matrices);
    for (Index k = 0; k < n_; ++k) reduce_column(k);
    if (!diagonalize()) return false;
    for (Index first = 0; first < n_; first += kRowCount) {
      compute_reflected_rows(first);
      rotate_rows();
      store_rows(first, matrices);
    }
    for (std::size_t lane = 0; lane < values.size(); ++lane) {
      for (Index i = 0; i < n_; ++i) values[lane][i] = scales[lane] * diagonal_[i][lane];
    }
    return true;
  }

 private:
  /// Returns column j of the packed lower triangle, whose valid indices are j and above.
  Scalar* get_column(Index j) const { return triangle_ + j * (2 * n_ - j - 1) / 2; }

  /// Returns the factor by which each matrix was divided.
  [[gnu::always_inline]] Real load_matrices(std::span<float* const> matrices) {
    Real scales = Real{} + std::numeric_limits<float>::min();
    std::fill_n(triangle_, n_ * (n_ + 1) / 2, Scalar{});
    for (std::size_t lane = 0; lane < matrices.size(); ++lane) {
      for (Index j = 0; j < n_; ++j) {
        scales[lane] = select_max<float>(scales[lane], matrices[lane][kPartCount * j * (n_ + 1)]);
      }
    }
    for (Index j = 0; j < n_; ++j) {
      Scalar* column = get_column(j);
      for (std::size_t lane = 0; lane < matrices.size(); ++lane) {
        const float *entries = matrices[lane] + kPartCount * j * n_, factor = 1 / scales[lane];
        for (Index i = kPartCount * j; i < kPartCount * n_; ++i) {
          get_part(column[i / kPartCount], i % kPartCount)[lane] = factor * entries[i];
        }
      }
    }
    return scales;
  }

  /// Replaces column k below the diagonal by the v of a reflection I - factor v v^H, whose adjoint
  /// maps that column to a real multiple of a unit vector, and transforms the later columns.
  void reduce_column(Index k) {
    Scalar* v = get_column(k);
    diagonal_[k] = get_part(v[k]);
    subdiagonal_[k] = Real{};
    if (k + 1 == n_) return;
    Real squared_norm{};
    for (Index i = k + 1; i < n_; ++i) squared_norm += compute_squared_modulus(v[i]);
    const auto is_zero = squared_norm < kMinSquaredNorm;
    const Real norm = compute_root(squared_norm);
    subdiagonal_[k] = get_part(v[k + 1]) > 0 ? -norm : norm;
    Scalar pivot = v[k + 1];
    get_part(pivot) -= subdiagonal_[k];
    factors_[k] = pivot * (is_zero ? Real{} : -1 / subdiagonal_[k]);
    const Scalar inverse =
        conjugate(pivot) * (is_zero ? Real{} : 1 / compute_squared_modulus(pivot));
    v[k + 1] = pivot;
    for (Index i = k + 1; i < n_; ++i) v[i] = v[i] * inverse;
    reflect_columns(k + 1, v, factors_[k]);
  }

  void reflect_columns(Index first, const Scalar* v, const Scalar& factor) {
    const Index n = n_;
    Scalar* w = rows_;
    std::fill(w + first, w + n, Scalar{});
    for (Index j = first; j < n; ++j) {
      Scalar* a = get_column(j);
      const Scalar v_j = v[j];
      Scalar even_sum = v_j * get_part(a[j]), odd_sum{};
      for (Index i = j + 1; i < n; ++i) {
        w[i] = w[i] + a[i] * v_j;
        even_sum = std::exchange(odd_sum, even_sum + conjugate(a[i]) * v[i]);
      }
      w[j] = (w[j] + even_sum + odd_sum) * factor;
    }
    Scalar product{};
    for (Index i = first; i < n; ++i) product = product + conjugate(w[i]) * v[i];
    product = product * factor * (Real{} + 0.5f);
    for (Index i = first; i < n; ++i) w[i] = w[i] - product * v[i];
    for (Index j = first; j < n; ++j) {
      Scalar* a = get_column(j);
      const Scalar v_j = conjugate(v[j]), w_j = conjugate(w[j]);
      for (Index i = j; i < n; ++i) a[i] = a[i] - v[i] * w_j - w[i] * v_j;
    }
  }

  /// Advances `first` past the converged eigenvalues of one matrix, and returns the eigenvalue of
  /// the next 2 x 2 block that is closer to its first entry.
  float compute_shift(Index lane, Index& first) {
    for (; first + 1 < n_ && !(std::abs(subdiagonal_[first][lane]) > kNegligibleEntry); ++first) {
      subdiagonal_[first][lane] = 0;
    }
    if (first + 1 == n_) return 0;
    const double entry = subdiagonal_[first][lane], value = diagonal_[first][lane];
    const double half_difference = (diagonal_[first + 1][lane] - value) / 2;
    const double root = std::sqrt(half_difference * half_difference + entry * entry);
    return float(value - entry * entry / (half_difference + std::copysign(root, half_difference)));
  }

  /// Factorizes the shifted matrix as Q L from the last index down to `end`, and sets it to L Q.
  void run_sweep(Index end, const Real& shift, Rotation* rotations) {
    Real pivot = diagonal_[n_ - 1] - shift, cosine = Real{} + 1, sine{};
    for (Index i = n_ - 2; i >= end; --i) {
      const Real value = diagonal_[i] - shift, given = subdiagonal_[i];
      const Real entry = given * given > kMinSquaredNorm ? given : Real{};
      const Real scaled_entry = cosine * entry, scaled_pivot = cosine * pivot;
      const Real squared_norm = pivot * pivot + entry * entry, norm = compute_root(squared_norm);
      const auto is_zero = entry == 0;
      subdiagonal_[i + 1] = sine * (is_zero ? pivot : norm);
      sine = is_zero ? Real{} : entry / norm;
      cosine = is_zero ? Real{} + 1 : pivot / norm;
      pivot = cosine * value - sine * scaled_entry;
      diagonal_[i + 1] = shift + scaled_pivot + sine * (cosine * scaled_entry + sine * value);
      *rotations++ = {cosine, sine};
    }
    subdiagonal_[end] = sine * pivot;
    diagonal_[end] = shift + cosine * pivot;
  }

  bool diagonalize() {
    Index firsts[kLanes] = {};
    for (Index rotation_count = 0;;) {
      Real shift;
      for (Index lane = 0; lane < kLanes; ++lane) shift[lane] = compute_shift(lane, firsts[lane]);
      const Index end = std::ranges::min(firsts), length = n_ - 1 - end;
      if (length == 0) return true;
      if (rotation_count + length > kRotationCapacity * n_ * n_) return false;
      run_sweep(end, shift, rotations_ + rotation_count);
      rotation_count += length;
      sweep_ends_[sweep_count_++] = end;
    }
  }

  /// Sets `rows_`, of shape (n, kRowCount), to rows of the product of the reflections, transposed.
  void compute_reflected_rows(Index first_row) {
    const Index n = n_;
    Scalar* rows = rows_;
    std::fill_n(rows, kRowCount * n, Scalar{});
    for (Index r = 0; r < select_min(kRowCount, n - first_row); ++r) {
      get_part(rows[kRowCount * (first_row + r) + r]) += 1;
    }
    for (Index k = 0; k + 1 < n; ++k) {
      const Scalar* v = get_column(k);
      Scalar sums[kRowCount] = {};
      for (Index i = k + 1; i < n; ++i) {
        for (Index r = 0; r < kRowCount; ++r) sums[r] = sums[r] + rows[kRowCount * i + r] * v[i];
      }
      for (Scalar& sum : sums) sum = sum * factors_[k];
      for (Index i = k + 1; i < n; ++i) {
        const Scalar v_i = conjugate(v[i]);
        for (Index r = 0; r < kRowCount; ++r) {
          rows[kRowCount * i + r] = rows[kRowCount * i + r] - sums[r] * v_i;
        }
      }
    }
  }

  void rotate_rows() {
    const Rotation* rotation = rotations_;
    for (Index end : std::span(sweep_ends_, sweep_count_)) {
      Scalar *entries = rows_ + kRowCount * (n_ - 1), *last = rows_ + kRowCount * end;
      Scalar carried[kRowCount];
      for (Index r = 0; r < kRowCount; ++r) carried[r] = entries[r];
      for (; entries != last; entries -= kRowCount, ++rotation) {
        const Real cosine = rotation->cosine, sine = rotation->sine;
        for (Index r = 0; r < kRowCount; ++r) {
          const Scalar next = entries[r - kRowCount];
          entries[r] = next * sine + carried[r] * cosine;
          carried[r] = next * cosine - carried[r] * sine;
        }
      }
      for (Index r = 0; r < kRowCount; ++r) entries[r] = carried[r];
    }
  }

  void store_rows(Index first_row, std::span<float* const> matrices) const {
    const Index count = kPartCount * select_min(kRowCount, n_ - first_row);
    for (std::size_t lane = 0; lane < matrices.size(); ++lane) {
      for (Index j = 0; j < n_; ++j) {
        float* entries = matrices[lane] + kPartCount * (j * n_ + first_row);
        for (Index i = 0; i < count; ++i) {
          entries[i] = get_part(rows_[kRowCount * j + i / kPartCount], i % kPartCount)[lane];
        }
      }
    }
  }

  Index n_;
  Scalar *triangle_, *factors_, *rows_;
  Real *diagonal_, *subdiagonal_;
  Rotation* rotations_;
  Index* sweep_ends_;
  Index sweep_count_ = 0;
};

}  // namespace

bool decompose_hermitian_batch(std::span<float* const> matrices, std::span<float* const> values,
                               Index order, Field field, Scratch scratch) {
  const auto decompose = [&](auto solver) {
    return run_vectorized([&] { return solver.decompose(matrices, values); });
  };
  return field == Field::real ? decompose(BatchedEigensolver<Real>(order, scratch))
                              : decompose(BatchedEigensolver<Complex>(order, scratch));
}

}  // namespace schatten::backend::cpu
#else
bool schatten::backend::cpu::decompose_hermitian_batch(std::span<float* const>,
                                                       std::span<float* const>, Index, Field,
                                                       Scratch) {
  return false;
}
#endif
