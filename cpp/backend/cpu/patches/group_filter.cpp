#include "backend/cpu/patches/group_filter.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace schatten::backend::cpu::patches {
namespace {

/// The eigenvalue with the gain 1/2, over the largest eigenvalue of the noise.
constexpr double kHalfGainRatio = 1.4;
/// Of the Gram matrix's trace: the least ridge with which float32 still inverts it.
constexpr float kMinRelativeRidge = 1e-5f;
/// A group keeps only its mean if this many power iterations find no eigenvalue above the noise.
constexpr int kPowerIterationCount = 3;

/// The gain is sharpened by x -> x^2 and x -> 2 x - x^2. The first comes early more often, because
/// the many eigenvalues of the noise must vanish.
bool is_squaring_step(int step) { return step < 2 || (step > 3 && step % 2 == 0); }

/// Returns the ridge, over the eigenvalue whose gain is to be 1/2.
double compute_ridge_ratio(int sharpening_count) {
  double gain = 0.5;
  for (int step = 2 * sharpening_count; step-- > 0;)
    gain = is_squaring_step(step) ? std::sqrt(gain) : 1 - std::sqrt(1 - gain);
  return (1 - gain) / gain;
}

/// Applies the orthonormal Haar transform, or its inverse, to the columns of `matrix`.
void transform_across_patches(float* matrix, Index row_count, Index column_count, bool is_inverse) {
  run_vectorized([=] {
    for (Index level = 1; level < row_count; level *= 2) {
      const Index distance = is_inverse ? row_count / 2 / level : level;
      for (Index i = 0; i < row_count; i += 2 * distance) {
        Floats *a = as_floats(matrix + i * column_count),
               *b = as_floats(matrix + (i + distance) * column_count);
        for (Index j = 0; j < column_count / kWidth; ++j) {
          const Floats sum = a[j] + b[j], difference = a[j] - b[j];
          a[j] = sum * (std::numbers::sqrt2_v<float> / 2);
          b[j] = difference * (std::numbers::sqrt2_v<float> / 2);
        }
      }
    }
  });
}

}  // namespace

GroupFilterWorkspace::GroupFilterWorkspace(const PatchGeometry& geometry, Index channel_count,
                                           Scratch& scratch)
    : patch_shape_(geometry.patch_shape),
      group_size_(geometry.group_size),
      patch_size_(channel_count * count_entries(patch_shape_)),
      column_count_(pad_to_width(patch_size_)) {
  const auto allocate_zeros = [&](Index count) {
    float* entries = scratch.allocate_array<float>(count);
    std::fill_n(entries, count, 0.0f);
    return entries;
  };
  for (float** matrix : {&noisy_, &pilot_, &spare_})
    *matrix = allocate_zeros(group_size_ * column_count_ + kWidth);
  for (float** matrix : {&gram_, &square_}) *matrix = allocate_zeros(group_size_ * group_size_);
  mean_ = allocate_zeros(column_count_);
  vectors_ = allocate_zeros(2 * group_size_);
  weights_ = allocate_zeros(group_size_);
  for (int k = 0; k < kOrderedModeCount; ++k) {
    const Index n = patch_shape_[k];
    cosines_[k] = allocate_zeros(2 * n * n);
    for (Index i = 0; i < n; ++i) {
      for (Index j = 0; j < n; ++j) {
        cosines_[k][i * n + j] = cosines_[k][(n + j) * n + i] =
            std::sqrt((i ? 2.0 : 1.0) / n) * std::cos(std::numbers::pi * i * (j + 0.5) / n);
      }
    }
  }
}

/// Applies the DCT to `matrix`, which has a row of `length` values for each entry of a patch. The
/// pointers are exchanged as the result moves between the two matrices.
void GroupFilterWorkspace::transform_patches(float*& matrix, float*& spare, Index length,
                                             bool is_inverse) const {
  Index stride = length;
  for (int k = kOrderedModeCount; k-- > 0; stride *= patch_shape_[k]) {
    const Index n = patch_shape_[k];
    if (n == 1) continue;
    for (Index offset = 0; offset < patch_size_ * length; offset += n * stride) {
      multiply_matrices(cosines_[k] + is_inverse * n * n, matrix + offset, spare + offset, n, n,
                        stride);
    }
    std::swap(matrix, spare);
  }
}

void GroupFilterWorkspace::subtract_mean() {
  run_vectorized([noisy = noisy_, mean = mean_, rows = group_size_, columns = column_count_] {
    for (Index j = 0; j < columns; j += kWidth) {
      Floats even = {}, odd = {};
      for (Index i = 0; i < rows; i += 2) {
        even += *as_floats(noisy + i * columns + j);
        odd += *as_floats(noisy + (i + 1) * columns + j);
      }
      const Floats means = *as_floats(mean + j) = (even + odd) * (1.0f / rows);
      for (Index i = 0; i < rows; ++i) *as_floats(noisy + i * columns + j) -= means;
    }
  });
}

void GroupFilterWorkspace::threshold_mean(float threshold) {
  float *matrix = pilot_, *spare = spare_;  // each value takes a vector, of which one lane counts
  for (Index j = 0; j < patch_size_; ++j) std::fill_n(matrix + j * kWidth, kWidth, mean_[j]);
  transform_patches(matrix, spare, kWidth, false);
  for_each_index((patch_size_ - 1) * kWidth, [=, x = matrix + kWidth](Index i) {
    x[i] = std::abs(x[i]) > threshold ? x[i] : 0;
  });
  transform_patches(matrix, spare, kWidth, true);
  for (Index j = 0; j < patch_size_; ++j) mean_[j] = matrix[j * kWidth];
}

/// Returns whether a lower bound on the largest eigenvalue of `gram_` exceeds `limit`.
bool GroupFilterWorkspace::has_eigenvalue_above(float limit) {
  const Index n = group_size_;
  Index largest = 0;
  for (Index i = 0; i < n; ++i)
    largest = gram_[i * (n + 1)] > gram_[largest * (n + 1)] ? i : largest;
  float *vector = vectors_, *image = vectors_ + n;
  std::copy_n(gram_ + largest * n, n, image);
  for (int iteration = 0;; ++iteration) {
    const float norm = std::sqrt(sum_terms(n, [=](Index i) { return image[i] * image[i]; }));
    if (norm > limit || !(norm > 0) || iteration == kPowerIterationCount) return norm > limit;
    for_each_index(n, [=, scale = 1 / norm](Index i) { vector[i] = scale * image[i]; });
    multiply_matrices(vector, gram_, image, 1, n, n);
  }
}

/// Replaces the Gram matrix G in `gram_` by the gain function of it, without an eigensolver: the
/// ridge gain I - inverse(I + G / ridge) has eigenvalues in [0, 1), and polynomials sharpen them.
void GroupFilterWorkspace::compute_gains(float ridge, int sharpening_count) {
  const Index n = group_size_;
  float trace = 0;
  for (Index i = 0; i < n; ++i) trace += gram_[i * (n + 1)];
  const auto scale_and_add_identity = [&](float scale) {
    for_each_index(n * n, [=, gram = gram_](Index i) { gram[i] *= scale; });
    for (Index i = 0; i < n; ++i) gram_[i * (n + 1)] += 1;
  };
  scale_and_add_identity(1 / select_max(ridge, kMinRelativeRidge * trace));
  invert_matrix(gram_, n);
  scale_and_add_identity(-1);
  for (int step = 0; step < 2 * sharpening_count; ++step) {
    multiply_matrices(gram_, gram_, square_, n, n, n);
    if (!is_squaring_step(step))
      for_each_index(n * n, [x = gram_, y = square_](Index i) { y[i] = 2 * x[i] - y[i]; });
    std::swap(gram_, square_);
  }
}

void GroupFilterWorkspace::apply_spectral_filter(float variance, const GroupFilter& filter) {
  const Index n = group_size_, columns = column_count_;
  const float edge = variance * std::pow(std::sqrt(float(n)) + std::sqrt(float(patch_size_)), 2.f);
  subtract_mean();
  if (filter.mean_threshold > 0) threshold_mean(filter.mean_threshold * std::sqrt(variance / n));
  transpose_matrix(noisy_, n, columns, spare_);
  multiply_matrices(noisy_, spare_, gram_, n, columns, n);
  const bool has_signal = has_eigenvalue_above(edge);
  if (has_signal) {
    compute_gains(kHalfGainRatio * compute_ridge_ratio(filter.sharpening_count) * edge,
                  filter.sharpening_count);
    multiply_matrices(gram_, noisy_, spare_, n, n, columns);
  }
  run_vectorized([&, noisy = noisy_, filtered = spare_, mean = mean_, gains = gram_] {
    for (Index i = 0; i < n; ++i) {
      for (Index j = 0; j < columns; j += kWidth) {
        *as_floats(noisy + i * columns + j) =
            has_signal ? *as_floats(mean + j) + *as_floats(filtered + i * columns + j)
                       : *as_floats(mean + j);
      }
    }
    for (Index j = 0; j < n; j += kWidth) {
      Floats squares = Floats{} + 1.0f / n;
      for (Index i = 0; has_signal && i < n; ++i)
        squares += *as_floats(gains + i * n + j) * *as_floats(gains + i * n + j);
      *as_floats(weights_ + j) = 1 / (variance * squares);
    }
  });
}

void GroupFilterWorkspace::apply_wiener_filter(float variance) {
  const Index n = group_size_, columns = column_count_;
  for (float** matrix : {&noisy_, &pilot_}) {
    transform_across_patches(*matrix, n, columns, false);
    transpose_matrix(*matrix, n, columns, spare_);
    std::swap(*matrix, spare_);
    transform_patches(*matrix, spare_, n, false);
  }
  pilot_[0] = 1e4f * std::sqrt(variance);  // keeps the group's mean, whatever its offset
  const float square_sum = sum_terms(n * patch_size_, [=, x = noisy_, pilot = pilot_](Index i) {
    const float power = pilot[i] * pilot[i], gain = power / (power + variance);
    x[i] *= gain;
    return gain * gain;
  });
  transform_patches(noisy_, spare_, n, true);
  std::fill(noisy_ + n * patch_size_, noisy_ + n * columns, 0.0f);
  transpose_matrix(noisy_, columns, n, spare_);
  std::swap(noisy_, spare_);
  transform_across_patches(noisy_, n, columns, true);
  std::fill_n(weights_, n, 1 / (variance * square_sum));
}

}  // namespace schatten::backend::cpu::patches
