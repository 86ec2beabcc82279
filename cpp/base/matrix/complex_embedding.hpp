// Complex host matrices, represented by real ones.
//
// The embedding E(M) replaces each entry a + bi of M by the block [[a, -b], [b, a]]. Then
// E(A B) = E(A) E(B) and E(A^H) = E(A)', so real products, Cholesky factorizations and triangular
// solves apply unchanged. The even columns of E(M) are the columns of M with interleaved parts.
//
// For `Field::real` a matrix is its own embedding, and each function does the real operation.
#pragma once

#include "base/matrix/dense_matrix.hpp"

namespace schatten {

Eigen::MatrixXd embed_complex(const Eigen::Ref<const Eigen::MatrixXcd>& matrix);
Eigen::MatrixXcd extract_complex(const Eigen::Ref<const Eigen::MatrixXd>& embedding);

/// Sets the odd columns of `a` from the even ones, so that `a` is an embedding.
void complete_embedding(MatrixMap a, Field field);

/// Converts the real product S T', where S and T have the interleaved columns of complex matrices A
/// and B, to E(A B^H). It also converts S T' E(C) to E(A B^H C).
void fold_to_embedding(MatrixMap a, Field field);

/// Converts E(M) to the embedding of the complex conjugate of M.
void conjugate_embedding(MatrixMap a, Field field);

/// Returns the diagonal of the embedding of diag(`values`).
Eigen::VectorXd repeat_for_parts(const Eigen::Ref<const Eigen::VectorXd>& values, Field field);

/// As `decompose_symmetric`, for the embedding of a Hermitian matrix. `values` receives each
/// eigenvalue once.
void decompose_hermitian(MatrixMap a, VectorMap values, Field field, const Scratch& scratch,
                         bool compute_vectors = true);

/// Replaces the embedding `a`, which is not wide, by that of an orthonormal basis of its columns'
/// nested spans.
void orthonormalize_columns(MatrixMap a, Field field, const Scratch& scratch);

/// Computes the QR factorization of the embedding `a` with Q = I - V T V'. Sets `a` to V, which is
/// unit lower triangular, and the square `t` to T, which is upper triangular up to its 2 x 2
/// blocks.
void factorize_householder(MatrixMap a, MatrixMap t, Field field, const Scratch& scratch);

}  // namespace schatten
