#include "backend/cpu/cosine_transform.hpp"

#include <cmath>
#include <cstring>

namespace schatten::backend::cpu {
namespace {

/// Fibres in one task: one in the real part and one in the imaginary part of each lane.
constexpr Index kBatchSize = 2 * kFourierLaneCount;
/// Entries of a fibre that are copied together: one cache line, if the fibre is contiguous.
constexpr Index kBlockLength = 16;
/// Up to this many fibres, Bluestein's algorithm is faster on one pair of them at a time.
constexpr Index kMaxSerialFibreCount = 4;
/// The cost of one entry, in the flops of `ParallelContext::run_tasks`.
constexpr double kTransformCost = 150;

/// Copies up to `kBatchSize` consecutive fibres between a tensor and a buffer of shape
/// (length, kBatchSize). With `is_permuted`, the rows of the buffer are in the order of P.
class FibreBatch {
 public:
  FibreBatch(Unfolding unfolding, Index first)
      : length_(unfolding.n),
        stride_(unfolding.after),
        count_(select_min(kBatchSize, unfolding.cols() - first)) {
    for (Index j = 0; j < count_; ++j)
      offsets_[j] = (first + j) / stride_ * length_ * stride_ + (first + j) % stride_;
  }

  void read_fibres(const float* x, bool is_permuted, ComplexLanes* buffer) const {
    auto* rows = reinterpret_cast<float*>(buffer);
    if (count_ < kBatchSize) std::fill_n(rows, length_ * kBatchSize, 0.0f);
    for_each_run(is_permuted, [=](Index tensor_index, Index buffer_index, Index count) {
      std::memcpy(rows + buffer_index, x + tensor_index, count * sizeof(float));
    });
  }

  void write_fibres(const ComplexLanes* buffer, bool is_permuted, float* x) const {
    const auto* rows = reinterpret_cast<const float*>(buffer);
    for_each_run(is_permuted, [=](Index tensor_index, Index buffer_index, Index count) {
      std::memcpy(x + tensor_index, rows + buffer_index, count * sizeof(float));
    });
  }

 private:
  /// Calls `body(tensor_index, buffer_index, count)` for runs that are contiguous in both arrays.
  template <class Body>
  void for_each_run(bool is_permuted, Body body) const {
    const Index length = length_, stride = stride_;
    const auto get_row_offset = [=](Index i) {
      return kBatchSize * (!is_permuted ? i : i % 2 ? length - 1 - i / 2 : i / 2);
    };
    if (count_ == kBatchSize && offsets_[kBatchSize - 1] - offsets_[0] == kBatchSize - 1) {
      for (Index i = 0; i < length; ++i)
        body(offsets_[0] + i * stride, get_row_offset(i), kBatchSize);
      return;
    }
    for (Index first = 0; first < length; first += kBlockLength) {
      const Index block_length = select_min(kBlockLength, length - first);
      Index row_offsets[kBlockLength];
      for (Index i = 0; i < block_length; ++i) row_offsets[i] = get_row_offset(first + i);
      for (Index j = 0; j < count_; ++j) {
        // Consecutive fibres share a lane, so that a partial batch occupies the leading lanes.
        const Index offset = offsets_[j] + first * stride,
                    column = j / 2 + j % 2 * kFourierLaneCount;
        for (Index i = 0; i < block_length; ++i)
          body(offset + i * stride, row_offsets[i] + column, 1);
      }
    }
  }

  Index length_, stride_, count_;
  Index offsets_[kBatchSize] = {};
};

}  // namespace

CosineTransform::CosineTransform(Index length, Index fibre_count)
    : fibre_count_(fibre_count), twiddles_(compute_unit_roots(4 * length, length)) {
  if (fibre_count <= kMaxSerialFibreCount && requires_convolution(length)) {
    buffer_size_ = select_max(length, serial_fourier_.emplace(length).workspace_size());
  } else {
    buffer_size_ = fourier_.emplace(length).buffer_size();
  }
  for (std::complex<float>& twiddle : twiddles_) twiddle *= float(std::sqrt(0.5 / double(length)));
  twiddles_[0] *= std::sqrt(0.5f);
}

void CosineTransform::apply_twiddles(const ComplexLanes* z, bool transpose,
                                     ComplexLanes* out) const {
  run_vectorized([=, twiddles = twiddles_.data(), length = std::ssize(twiddles_)] {
    for (Index k = 0; k < length; ++k) {
      const Index negated = k ? length - k : 0;
      ComplexLanes first, second;
      first.set_product(z[k], twiddles[k]);
      second.set_product(z[negated], std::conj(twiddles[transpose ? negated : k]));
      out[k].set_sum(first, second);
    }
  });
}

ComplexLanes* CosineTransform::apply_fourier_transform(ComplexLanes* values,
                                                       ComplexLanes* workspace) const {
  if (fourier_) return fourier_->apply(values, workspace);
  for (Index lane = 0; 2 * lane < fibre_count_; ++lane)
    serial_fourier_->apply(values, lane, workspace);
  return values;
}

void CosineTransform::apply(ParallelContext& context, const float* x, Unfolding unfolding,
                            TransformDirection direction, float* out) const {
  const auto transform_batch = [&](Index task, Scratch scratch) {
    const FibreBatch batch(unfolding, task * kBatchSize);
    ComplexLanes* values = scratch.allocate_array<ComplexLanes>(2 * buffer_size_);
    ComplexLanes* workspace = values + buffer_size_;
    if (direction == TransformDirection::forward) {
      batch.read_fibres(x, true, values);
      const ComplexLanes* spectrum = apply_fourier_transform(values, workspace);
      ComplexLanes* result = spectrum == values ? workspace : values;
      apply_twiddles(spectrum, false, result);
      batch.write_fibres(result, false, out);
    } else {
      batch.read_fibres(x, false, workspace);
      apply_twiddles(workspace, true, values);
      batch.write_fibres(apply_fourier_transform(values, workspace), true, out);
    }
  };
  context.run_tasks(ceil_div(unfolding.cols(), kBatchSize), kTransformCost * unfolding.size(),
                    transform_batch);
}

}  // namespace schatten::backend::cpu
