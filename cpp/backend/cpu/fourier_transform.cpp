#include "backend/cpu/fourier_transform.hpp"

#include <algorithm>
#include <numbers>

namespace schatten::backend::cpu {
namespace {

using Complex = std::complex<float>;

/// A pass of a prime radix above 7 costs about that many cycles per entry. If these radices sum to
/// more than this value, Bluestein's algorithm is faster.
constexpr int kMaxLargeRadixSum = 100;
/// The template argument for an odd radix that is known only at run time.
constexpr int kDynamicRadix = 0;

Index remove_small_factors(Index length) {
  for (Index prime : {2, 3, 5, 7}) {
    while (length % prime == 0) length /= prime;
  }
  return length;
}

/// Sets `first` to a + i b and `second` to a - i b.
void combine_conjugate_pair(const ComplexLanes& a, const ComplexLanes& b, ComplexLanes& first,
                            ComplexLanes& second) {
  first.real = a.real - b.imag;
  first.imag = a.imag + b.real;
  second.real = a.real + b.imag;
  second.imag = a.imag - b.real;
}

/// Sets `y` to the transform of x[0], x[stride], ..., whose length `radix` is 2, 4 or odd.
template <int Radix>
void compute_butterfly(int radix, const ComplexLanes* x, Index stride, const Complex* roots,
                       ComplexLanes* y) {
  if constexpr (Radix == 2) {
    y[0].set_sum(x[0], x[stride]);
    y[1].set_difference(x[0], x[stride]);
  } else if constexpr (Radix == 4) {
    ComplexLanes even, odd;
    even.set_sum(x[0], x[2 * stride]);
    odd.set_sum(x[stride], x[3 * stride]);
    y[0].set_sum(even, odd);
    y[2].set_difference(even, odd);
    even.set_difference(x[0], x[2 * stride]);
    odd.set_difference(x[stride], x[3 * stride]);
    combine_conjugate_pair(even, odd, y[3], y[1]);
  } else {
    // Entries j and radix - j have conjugate coefficients, so their sum and difference suffice.
    constexpr int kCapacity = (Radix ? Radix : kMaxLargeRadixSum) / 2;
    ComplexLanes sums[kCapacity], differences[kCapacity];
    y[0].real = x[0].real;
    y[0].imag = x[0].imag;
    for (int j = 1; j <= radix / 2; ++j) {
      sums[j - 1].set_sum(x[j * stride], x[(radix - j) * stride]);
      differences[j - 1].set_difference(x[j * stride], x[(radix - j) * stride]);
      y[0].set_sum(y[0], sums[j - 1]);
    }
    for (int k = 1; k <= radix / 2; ++k) {
      ComplexLanes even{x[0].real, x[0].imag}, odd{x[0].real * 0.0f, x[0].imag * 0.0f};
      for (int j = 0, phase = k; j < radix / 2; ++j) {
        even.real += sums[j].real * roots[phase].real();
        even.imag += sums[j].imag * roots[phase].real();
        odd.real += differences[j].real * roots[phase].imag();
        odd.imag += differences[j].imag * roots[phase].imag();
        phase += phase + k < radix ? k : k - radix;
      }
      combine_conjugate_pair(even, odd, y[k], y[radix - k]);
    }
  }
}

/// Runs Stockham passes while the radix divides roots.size() / stride. A pass splits each of
/// `stride` interleaved transforms into `radix` shorter ones, and swaps `values` with `workspace`.
template <int Radix>
void run_radix_passes(const std::vector<Complex>& roots, Index& stride, ComplexLanes*& values,
                      ComplexLanes*& workspace, int dynamic_radix = Radix) {
  constexpr int kCapacity = Radix ? Radix : kMaxLargeRadixSum;
  const Index size = std::ssize(roots), input_stride = size / dynamic_radix;
  while (size / stride % dynamic_radix == 0) {
    run_vectorized([=, root = roots.data(), count = stride, x = values, out = workspace] {
      const int radix = Radix ? Radix : dynamic_radix;
      Complex radix_roots[kCapacity];
      for (int k = 0; k < radix; ++k) radix_roots[k] = root[k * input_stride];
      for (Index first = 0; first < input_stride; first += count) {
        for (Index i = 0; i < count; ++i) {
          ComplexLanes y[kCapacity];
          compute_butterfly<Radix>(radix, x + first + i, input_stride, radix_roots, y);
          ComplexLanes* to = out + radix * first + i;
          to->real = y[0].real;
          to->imag = y[0].imag;
          for (int k = 1; k < radix; ++k) to[k * count].set_product(y[k], root[k * first]);
        }
      }
    });
    stride *= dynamic_radix;
    std::swap(values, workspace);
  }
}

void multiply_sequences(ComplexLanes* values, const std::vector<Complex>& factors) {
  run_vectorized([values, factor = factors.data(), count = std::ssize(factors)] {
    for (Index j = 0; j < count; ++j) values[j].set_product(values[j], factor[j]);
  });
}

}  // namespace

void fill_zeros(ComplexLanes* values, Index count) {
  std::fill_n(reinterpret_cast<float*>(values), 2 * kFourierLaneCount * count, 0.0f);
}

Index find_fast_length(Index min_length) {
  Index length = min_length;
  while (remove_small_factors(length) > 1) ++length;
  return length;
}

bool requires_convolution(Index length) {
  Index remainder = remove_small_factors(length), radix_sum = 0;
  for (Index radix = 11; radix <= kMaxLargeRadixSum; radix += 2) {
    for (; remainder % radix == 0; remainder /= radix) radix_sum += radix;
  }
  return remainder > 1 || radix_sum > kMaxLargeRadixSum;
}

std::vector<Complex> compute_unit_roots(Index period, Index count) {
  // In float64, the error of this recurrence stays far below the rounding to float32.
  const std::complex<double> ratio = std::polar(1.0, -2 * std::numbers::pi / double(period));
  std::complex<double> root = 1;
  std::vector<Complex> roots(count);
  for (Index j = 0; j < count; ++j, root *= ratio) roots[j] = root;
  return roots;
}

std::vector<Complex> compute_chirp(Index length) {
  const std::vector<Complex> roots = compute_unit_roots(2 * length, length);
  std::vector<Complex> chirp(length);
  for (Index j = 0; j < length; ++j) {
    const Index phase = j * j % (2 * length);
    chirp[j] = phase < length ? roots[phase] : -roots[phase - length];
  }
  return chirp;
}

FourierTransform::FourierTransform(Index length) {
  const Index size = requires_convolution(length) ? find_fast_length(2 * length - 1) : length;
  roots_ = compute_unit_roots(size, size);
  if (size == length) return;

  chirp_ = compute_chirp(length);
  std::vector<ComplexLanes> buffers(2 * size);
  ComplexLanes* values = buffers.data();
  fill_zeros(values, size);
  for (Index j = 0; j < length; ++j) {
    for (Index index : {j, (size - j) % size}) {
      values[index].real[0] = chirp_[j].real();
      values[index].imag[0] = -chirp_[j].imag();
    }
  }
  const ComplexLanes* spectrum = run_passes(values, values + size);
  for (Index k = 0; k < size; ++k)
    chirp_spectrum_.push_back(Complex(spectrum[k].real[0], spectrum[k].imag[0]) / float(size));
}

ComplexLanes* FourierTransform::run_passes(ComplexLanes* values, ComplexLanes* workspace) const {
  Index stride = 1;
  run_radix_passes<7>(roots_, stride, values, workspace);
  run_radix_passes<5>(roots_, stride, values, workspace);
  run_radix_passes<3>(roots_, stride, values, workspace);
  run_radix_passes<4>(roots_, stride, values, workspace);
  run_radix_passes<2>(roots_, stride, values, workspace);
  for (int radix = 11; stride < buffer_size(); radix += 2)
    run_radix_passes<kDynamicRadix>(roots_, stride, values, workspace, radix);
  return values;
}

ComplexLanes* FourierTransform::apply(ComplexLanes* values, ComplexLanes* workspace) const {
  if (chirp_.empty()) return run_passes(values, workspace);
  const Index length = std::ssize(chirp_), size = buffer_size();
  multiply_sequences(values, chirp_);
  fill_zeros(values + length, size - length);
  ComplexLanes* spectrum = run_passes(values, workspace);
  multiply_sequences(spectrum, chirp_spectrum_);
  // A second forward transform is the inverse transform with the indices negated. Both have the
  // same number of passes, so the result is in `values`.
  run_passes(spectrum, spectrum == values ? workspace : values);
  run_vectorized([=, chirp = chirp_.data()] {
    for (Index k = 0; k < length; ++k) workspace[k].set_product(values[k ? size - k : 0], chirp[k]);
  });
  return workspace;
}

}  // namespace schatten::backend::cpu
