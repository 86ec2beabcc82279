#include "backend/cpu/serial_fourier_transform.hpp"

namespace schatten::backend::cpu {
namespace {

using Complex = std::complex<float>;

Complex get_entry(const ComplexLanes* rows, std::size_t index) {
  const ComplexLanes& row = rows[index / kFourierLaneCount];
  return {row.real[index % kFourierLaneCount], row.imag[index % kFourierLaneCount]};
}

void set_entry(ComplexLanes* rows, std::size_t index, Complex value) {
  rows[index / kFourierLaneCount].real[index % kFourierLaneCount] = value.real();
  rows[index / kFourierLaneCount].imag[index % kFourierLaneCount] = value.imag();
}

/// Sets out = a * b in each lane. `out` is neither `a` nor `b`.
void multiply_lanes(const ComplexLanes& a, const ComplexLanes& b, ComplexLanes& out) {
  out.real = a.real * b.real - a.imag * b.imag;
  out.imag = a.real * b.imag + a.imag * b.real;
}

}  // namespace

SerialFourierTransform::SerialFourierTransform(Index length)
    : row_transform_(find_fast_length(ceil_div(2 * length - 1, kFourierLaneCount))),
      chirp_(compute_chirp(length)),
      twiddles_(row_transform_.buffer_size()),
      chirp_spectrum_(twiddles_.size()) {
  const Index row_count = std::ssize(twiddles_), size = row_count * kFourierLaneCount;
  const std::vector<Complex> roots = compute_unit_roots(size, size);
  for (Index j = 0; j < size; ++j)
    set_entry(twiddles_.data(), j, roots[j / kFourierLaneCount * (j % kFourierLaneCount)]);
  for (Index j = 0; j < kFourierLaneCount; ++j) {
    for (Index k = 0; k < kFourierLaneCount; ++k)
      set_entry(lane_roots_ + j, k, roots[j * k % kFourierLaneCount * row_count]);
  }
  std::vector<ComplexLanes> rows(workspace_size());
  fill_zeros(rows.data(), row_count);
  for (Index j = 0; j < length; ++j) {
    for (Index index : {j, (size - j) % size})
      set_entry(rows.data(), index, std::conj(chirp_[j]) / float(size));
  }
  const ComplexLanes* spectrum = row_transform_.apply(rows.data(), rows.data() + row_count);
  for (Index k = 0; k < row_count; ++k) {
    ComplexLanes product;
    multiply_lanes(spectrum[k], twiddles_[k], product);
    transform_across_lanes(product, chirp_spectrum_[k]);
  }
}

void SerialFourierTransform::transform_across_lanes(const ComplexLanes& x,
                                                    ComplexLanes& out) const {
  out.set_product(lane_roots_[0], get_entry(&x, 0));
  for (Index lane = 1; lane < kFourierLaneCount; ++lane) {
    ComplexLanes term;
    term.set_product(lane_roots_[lane], get_entry(&x, lane));
    out.set_sum(out, term);
  }
}

void SerialFourierTransform::apply(ComplexLanes* values, Index lane,
                                   ComplexLanes* workspace) const {
  const Index length = std::ssize(chirp_), row_count = std::ssize(twiddles_),
              size = row_count * kFourierLaneCount;
  fill_zeros(workspace, row_count);
  for (Index j = 0; j < length; ++j)
    set_entry(workspace, j, get_entry(values + j, lane) * chirp_[j]);
  ComplexLanes* spectrum = row_transform_.apply(workspace, workspace + row_count);
  // The second transform runs the three steps in reverse order, which restores the layout.
  run_vectorized([=, this] {
    for (Index k = 0; k < row_count; ++k) {
      ComplexLanes product, transformed;
      multiply_lanes(spectrum[k], twiddles_[k], product);
      transform_across_lanes(product, transformed);
      multiply_lanes(transformed, chirp_spectrum_[k], product);
      transform_across_lanes(product, transformed);
      multiply_lanes(transformed, twiddles_[k], spectrum[k]);
    }
  });
  const ComplexLanes* convolution =
      row_transform_.apply(spectrum, spectrum == workspace ? workspace + row_count : workspace);
  for (Index k = 0; k < length; ++k)
    set_entry(values + k, lane, get_entry(convolution, k ? size - k : 0) * chirp_[k]);
}

}  // namespace schatten::backend::cpu
