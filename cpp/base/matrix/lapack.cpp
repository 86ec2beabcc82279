#include "base/matrix/lapack.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>

extern "C" {
using Int = const int*;
using Flag = const char*;
void sgemm_(Flag, Flag, Int, Int, Int, const float*, const float*, Int, const float*, Int,
            const float*, float*, Int);
void dgemm_(Flag, Flag, Int, Int, Int, const double*, const double*, Int, const double*, Int,
            const double*, double*, Int);
void ssyrk_(Flag, Flag, Int, Int, const float*, const float*, Int, const float*, float*, Int);
void dsyrk_(Flag, Flag, Int, Int, const double*, const double*, Int, const double*, double*, Int);
void dsyevd_(Flag, Flag, Int, double*, Int, double*, double*, Int, int*, Int, int*);
void dgesdd_(Flag, Int, Int, double*, Int, double*, double*, Int, double*, Int, double*, Int, int*,
             int*);
void dpotrf_(Flag, Int, double*, Int, int*);
void dtpqrt_(Int, Int, Int, Int, double*, Int, double*, Int, double*, Int, double*, int*);
void dgeqrt_(Int, Int, Int, double*, Int, double*, Int, double*, int*);
void dgeqrf_(Int, Int, double*, Int, double*, double*, Int, int*);
void dorgqr_(Int, Int, Int, double*, Int, const double*, double*, Int, int*);
void zheevd_(Flag, Flag, Int, double*, Int, double*, double*, Int, double*, Int, int*, Int, int*);
void zgesdd_(Flag, Int, Int, double*, Int, double*, double*, Int, double*, Int, double*, Int,
             double*, int*, int*);
void zgeqrt_(Int, Int, Int, double*, Int, double*, Int, double*, int*);
void zgeqrf_(Int, Int, double*, Int, double*, double*, Int, int*);
void zungqr_(Int, Int, Int, double*, Int, const double*, double*, Int, int*);
}

namespace schatten::lapack {
namespace {

constexpr Index kPanelWidth = 16;     // columns that a blocked QR factorizes at once
constexpr Index kMaxBlockWidth = 64;  // of LAPACK's blocked Householder products

/// A 32-bit integer argument that is passed by address, and lives until the end of the call.
class FortranInt {
 public:
  FortranInt(Index value) : value_(static_cast<int>(value)) {
    if (value != value_) {
      throw std::length_error("a matrix dimension or workspace of " + std::to_string(value) +
                              " exceeds the 32-bit integers of LAPACK");
    }
  }
  operator const int*() const { return &value_; }

 private:
  int value_;
};

void check_info(int info, const char* routine) {
  if (info != 0) {
    throw std::runtime_error(std::string("LAPACK's ") + routine + " failed with info " +
                             std::to_string(info));
  }
}

/// Throws if `required_size` overflows 32 bits. LAPACK's workspace query would return too small a
/// size, and the routine would write beyond it.
void require_workspace(Index required_size, const char* routine, Index n) {
  if (required_size <= std::numeric_limits<int>::max()) return;
  throw std::length_error("an unfolding with min(rows, columns)=" + std::to_string(n) +
                          " requires a workspace that exceeds the 32-bit integers of LAPACK's " +
                          routine);
}

/// Calls `routine(work, size)` twice: to query the optimal workspace size, and with that workspace.
template <class Routine>
void call_with_workspace(Scratch& scratch, Routine routine, Field field = Field::real) {
  double optimal_size[2] = {};
  routine(optimal_size, FortranInt(-1));
  const auto size = static_cast<Index>(optimal_size[0]);
  routine(scratch.allocate_array<double>(size * get_part_count(field)), FortranInt(size));
}

/// Overwrites `a` with the Q of its QR factorization, by the real or the complex routines.
void compute_q_factor(Field field, Index m, Index n, double* a, Scratch scratch) {
  if (n == 0) return;
  const bool is_real = field == Field::real;
  const FortranInt stride(m * get_part_count(field));
  double* scales = scratch.allocate_array<double>(n * get_part_count(field));
  int info = 0;
  const auto factorize = [&](double* work, FortranInt size) {
    (is_real ? dgeqrf_ : zgeqrf_)(FortranInt(m), FortranInt(n), a, stride, scales, work, size,
                                  &info);
  };
  call_with_workspace(scratch, factorize, field);
  check_info(info, is_real ? "dgeqrf" : "zgeqrf");
  const auto form_q = [&](double* work, FortranInt size) {
    (is_real ? dorgqr_ : zungqr_)(FortranInt(m), FortranInt(n), FortranInt(n), a, stride, scales,
                                  work, size, &info);
  };
  call_with_workspace(scratch, form_q, field);
  check_info(info, is_real ? "dorgqr" : "zungqr");
}

}  // namespace

template <class T>
void gemm(bool transpose_a, bool transpose_b, Index m, Index n, Index k, T alpha, const T* a,
          Index lda, const T* b, Index ldb, T beta, T* c, Index ldc) {
  constexpr auto routine = [] {
    if constexpr (std::is_same_v<T, float>)
      return sgemm_;
    else
      return dgemm_;
  }();
  routine(transpose_a ? "T" : "N", transpose_b ? "T" : "N", FortranInt(m), FortranInt(n),
          FortranInt(k), &alpha, a, FortranInt(lda), b, FortranInt(ldb), &beta, c, FortranInt(ldc));
}

template <class T>
void syrk(bool transpose, Index n, Index k, const T* a, Index lda, T beta, T* c, Index ldc) {
  constexpr auto routine = [] {
    if constexpr (std::is_same_v<T, float>)
      return ssyrk_;
    else
      return dsyrk_;
  }();
  const T one = 1;
  routine("L", transpose ? "T" : "N", FortranInt(n), FortranInt(k), &one, a, FortranInt(lda), &beta,
          c, FortranInt(ldc));
}

template void gemm(bool, bool, Index, Index, Index, float, const float*, Index, const float*, Index,
                   float, float*, Index);
template void gemm(bool, bool, Index, Index, Index, double, const double*, Index, const double*,
                   Index, double, double*, Index);
template void syrk(bool, Index, Index, const float*, Index, float, float*, Index);
template void syrk(bool, Index, Index, const double*, Index, double, double*, Index);

void syevd(bool compute_vectors, Index n, double* a, double* values, Scratch scratch) {
  if (n == 0) return;
  require_workspace(compute_vectors ? 1 + 6 * n + 2 * n * n : 0, "dsyevd", n);
  const Index integer_count = 3 + 5 * n;
  int* integers = scratch.allocate_array<int>(integer_count);
  int info = 0;
  call_with_workspace(scratch, [&](double* work, FortranInt size) {
    dsyevd_(compute_vectors ? "V" : "N", "L", FortranInt(n), a, FortranInt(n), values, work, size,
            integers, FortranInt(integer_count), &info);
  });
  check_info(info, "dsyevd");
}

void gesdd(Index m, Index n, double* a, double* values, double* u, double* vt, Scratch scratch) {
  const Index count = std::min(m, n);
  if (count == 0) return;
  require_workspace(u ? 4 * count * count + 7 * count : 0, "dgesdd", count);
  int* integers = scratch.allocate_array<int>(8 * count);
  int info = 0;
  call_with_workspace(scratch, [&](double* work, FortranInt size) {
    dgesdd_(u ? "S" : "N", FortranInt(m), FortranInt(n), a, FortranInt(m), values, u, FortranInt(m),
            vt, FortranInt(count), work, size, integers, &info);
  });
  check_info(info, "dgesdd");
}

bool potrf(Index n, double* a) {
  int info = 0;
  if (n > 0) dpotrf_("L", FortranInt(n), a, FortranInt(n), &info);
  return info == 0;
}

void tpqrt(Index m, Index n, double* r, double* b, Scratch scratch) {
  const Index width = std::min(n, kPanelWidth);
  int info = 0;
  dtpqrt_(FortranInt(m), FortranInt(n), FortranInt(0), FortranInt(width), r, FortranInt(n), b,
          FortranInt(m), scratch.allocate_array<double>(width * n), FortranInt(width),
          scratch.allocate_array<double>(width * n), &info);
  check_info(info, "dtpqrt");
}

void geqrt(Index m, Index n, double* a, double* t, Scratch scratch) {
  if (n == 0) return;
  int info = 0;
  dgeqrt_(FortranInt(m), FortranInt(n), FortranInt(n), a, FortranInt(m), t, FortranInt(n),
          scratch.allocate_array<double>(n * n), &info);
  check_info(info, "dgeqrt");
}

void orthonormalize(Index m, Index n, double* a, Scratch scratch) {
  compute_q_factor(Field::real, m, n, a, scratch);
}

void zheevd(bool compute_vectors, Index n, double* a, double* values, Scratch scratch) {
  if (n == 0) return;
  const Index real_count = compute_vectors ? 1 + 5 * n + 2 * n * n : n, integer_count = 3 + 5 * n;
  require_workspace(real_count, "zheevd", n);
  double* reals = scratch.allocate_array<double>(real_count);
  int* integers = scratch.allocate_array<int>(integer_count);
  // The workspace query leaves no room for a blocked back-transformation, which is much faster.
  const Index size =
      (compute_vectors ? n * n : 0) + 2 * n + kMaxBlockWidth * (n + kMaxBlockWidth + 1);
  int info = 0;
  zheevd_(compute_vectors ? "V" : "N", "L", FortranInt(n), a, FortranInt(2 * n), values,
          scratch.allocate_array<double>(2 * size), FortranInt(size), reals, FortranInt(real_count),
          integers, FortranInt(integer_count), &info);
  check_info(info, "zheevd");
}

void zgesdd(Index m, Index n, double* a, double* values, double* u, Scratch scratch) {
  if (m == 0) return;
  const Index real_count = u ? m * std::max(5 * m + 7, 2 * n + 2 * m + 1) : 7 * m;
  require_workspace(real_count, "zgesdd", m);
  double* reals = scratch.allocate_array<double>(real_count);
  double* right_vectors = scratch.allocate_array<double>(u ? 2 * m * n : 0);
  int* integers = scratch.allocate_array<int>(8 * m);
  int info = 0;
  const auto decompose = [&](double* work, FortranInt size) {
    zgesdd_(u ? "S" : "N", FortranInt(m), FortranInt(n), a, FortranInt(m), values, u,
            FortranInt(2 * m), right_vectors, FortranInt(m), work, size, reals, integers, &info);
  };
  call_with_workspace(scratch, decompose, Field::complex);
  check_info(info, "zgesdd");
}

void zgeqrt(Index m, Index n, double* a, double* t, Scratch scratch) {
  if (n == 0) return;
  int info = 0;
  zgeqrt_(FortranInt(m), FortranInt(n), FortranInt(n), a, FortranInt(2 * m), t, FortranInt(2 * n),
          scratch.allocate_array<double>(2 * n * n), &info);
  check_info(info, "zgeqrt");
}

void orthonormalize_complex(Index m, Index n, double* a, Scratch scratch) {
  compute_q_factor(Field::complex, m, n, a, scratch);
}

}  // namespace schatten::lapack
