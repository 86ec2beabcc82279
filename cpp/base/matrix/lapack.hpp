// The BLAS and LAPACK routines that the core calls, on column-major arrays.
//
// This is the only module that names Fortran symbols. It includes no Eigen header, because Eigen
// declares some of the same symbols with other signatures.
#pragma once

#include "base/arena.hpp"

namespace schatten::lapack {

template <class T>
void gemm(bool transpose_a, bool transpose_b, Index m, Index n, Index k, T alpha, const T* a,
          Index lda, const T* b, Index ldb, T beta, T* c, Index ldc);

/// Sets the lower triangle of c to a a' + beta c, or to a' a + beta c if `transpose`.
template <class T>
void syrk(bool transpose, Index n, Index k, const T* a, Index lda, T beta, T* c, Index ldc);

/// Computes ascending eigenvalues from the lower triangle of `a`. The eigenvectors overwrite `a`.
void syevd(bool compute_vectors, Index n, double* a, double* values, Scratch scratch);

/// Computes the thin SVD a = u diag(values) vt, descending, and overwrites `a`. If `u` is null, it
/// computes only the values.
void gesdd(Index m, Index n, double* a, double* values, double* u, double* vt, Scratch scratch);

/// Computes the lower Cholesky factor in place. Returns false if `a` is not positive definite.
bool potrf(Index n, double* a);

/// Replaces the upper triangular r (n x n) by the triangular factor of [r; b]. Destroys b (m x n).
void tpqrt(Index m, Index n, double* r, double* b, Scratch scratch);

/// Computes a QR factorization in place, with Q = I - V T V'. V is unit lower triangular and stored
/// in `a`, and t (n x n) is upper triangular.
void geqrt(Index m, Index n, double* a, double* t, Scratch scratch);

/// Replaces the columns of `a` (m >= n) by an orthonormal basis of their nested spans.
void orthonormalize(Index m, Index n, double* a, Scratch scratch);

// The complex routines take each entry as two adjacent doubles. A matrix that is marked `embedded`
// is in the even columns of an array with twice as many, as in complex_embedding.hpp.

/// As `syevd`, for an embedded Hermitian `a`.
void zheevd(bool compute_vectors, Index n, double* a, double* values, Scratch scratch);

/// Computes the descending singular values of a contiguous `a` (m <= n), which it overwrites, and
/// the embedded left singular vectors `u` (m x m) unless `u` is null.
void zgesdd(Index m, Index n, double* a, double* values, double* u, Scratch scratch);

/// As `geqrt`, for embedded `a` and `t`.
void zgeqrt(Index m, Index n, double* a, double* t, Scratch scratch);

/// As `orthonormalize`, for an embedded `a`.
void orthonormalize_complex(Index m, Index n, double* a, Scratch scratch);

}  // namespace schatten::lapack
