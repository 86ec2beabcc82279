// The Gaussian kernels agree with plain loops.
#include "backend/cpu/cpu_executor.hpp"
#include "backend/kernels/gaussian_kernels.hpp"
#include "samples.hpp"

namespace {

using namespace schatten;
using namespace schatten::samples;
using Eigen::VectorXd;

const Shape kShape = {41, 37, 29};  // several tasks, and no multiple of a chunk
const Index kEntryCount = 41 * 37 * 29;
constexpr double kTolerance = 1e-5;

Values make_values(Index count, std::uint64_t seed) {
  const Eigen::MatrixXd values = make_random_matrix(count, 1, seed);
  return {values.data(), values.data() + count};
}

VectorXd make_positive_vector(int mode, std::uint64_t seed) {
  return make_random_matrix(kShape[mode], 1, seed).array() + 1.5;
}

Index get_mode_index(Index entry, int mode) {
  return entry / Unfolding::from_mode(kShape, mode).after % kShape[mode];
}

double get_outer_product(const backend::ModeVectors& vectors, Index entry) {
  double product = 1;
  for (int k = 0; k < 3; ++k) {
    if (vectors[k].size()) product *= vectors[k][get_mode_index(entry, k)];
  }
  return product;
}

void check_close(const VectorXd& actual, const Values& expected) {
  CHECK(compute_relative_distance({actual.begin(), actual.end()}, expected) < kTolerance);
}

void test_spectral_gain(Executor& executor, ScalarType scalar_type,
                        const backend::KroneckerSpectrum& spectrum) {
  const backend::SpectralGain gain{0.7, make_positive_vector(spectrum.noise_mode, 5)};
  Values expected = make_values(kEntryCount, 6);
  const Tensor x = make_tensor(expected, kShape, scalar_type);
  double expected_sum = 0;
  for (Index i = 0; i < kEntryCount; ++i) {
    const Index j = get_mode_index(i, spectrum.noise_mode);
    const double s = get_outer_product(spectrum.signal, i);
    const double factor = (0.7 * s + gain.offsets[j]) / (s + spectrum.noise[j]);
    expected_sum += factor * expected[i] * expected[i];
    expected[i] *= factor;
  }
  const double sum = executor.gaussian().apply_spectral_gain(x, spectrum, gain);
  CHECK(std::abs(sum / expected_sum - 1) < kTolerance);
  CHECK(compute_relative_distance(read_values(x), expected) < kTolerance);
}

void test_slice_sums(Executor& executor, ScalarType scalar_type,
                     const backend::KroneckerSpectrum& spectrum, int mode) {
  const backend::ModeVectors weights{{}, make_positive_vector(1, 7), make_positive_vector(2, 8)};
  Values expected = make_values(kEntryCount, 9);
  Values precisions(kShape[mode]), squared_precisions(kShape[mode]), energies(kShape[mode]);
  const Tensor x = make_tensor(expected, kShape, scalar_type);
  for (Index i = 0; i < kEntryCount; ++i) {
    const double w = get_outer_product(weights, i);
    const double v = get_outer_product(spectrum.signal, i) +
                     spectrum.noise[get_mode_index(i, spectrum.noise_mode)];
    expected[i] *= std::sqrt(w) / v;
    precisions[get_mode_index(i, mode)] += w / v;
    squared_precisions[get_mode_index(i, mode)] += w * w / (v * v);
    energies[get_mode_index(i, mode)] += expected[i] * expected[i];
  }
  const Tensor whitened = executor.allocate_tensor(kShape, scalar_type);
  for (const Tensor& out : {Tensor(), whitened}) {
    const auto sums = executor.gaussian().compute_slice_sums(x, spectrum, weights, mode, out);
    check_close(sums.precisions, precisions);
    check_close(sums.squared_precisions, squared_precisions);
    check_close(sums.energies, energies);
  }
  CHECK(compute_relative_distance(read_values(whitened), expected) < kTolerance);
}

void test_entry_type_kernels(Executor& executor, ScalarType scalar_type) {
  const Values residual = make_values(kEntryCount, 10), initial = make_values(kEntryCount, 11);
  Values types(kEntryCount), preconditioned = initial, corrected = initial;
  double expected_sum = 0, magnitude = 0;
  for (Index i = 0; i < kEntryCount; ++i) {
    types[i] = hash_counter(i) % 3;
    if (types[i] == +backend::kObservedEntry) preconditioned[i] = 0, corrected[i] += residual[i];
    if (types[i] == +backend::kMissingEntry) preconditioned[i] = 3 * residual[i];
    expected_sum += residual[i] * preconditioned[i];
    magnitude += std::abs(residual[i] * preconditioned[i]);
  }
  const auto convert = [&](const Values& x) { return make_tensor(x, kShape, scalar_type); };
  const Tensor type_tensor = convert(types), r = convert(residual), out = convert(initial);
  const double sum = executor.gaussian().precondition_missing_entries(type_tensor, r, 3, out);
  CHECK(std::abs(sum - expected_sum) < kTolerance * magnitude);
  CHECK(compute_relative_distance(read_values(out), preconditioned) < kTolerance);

  executor.gaussian().correct_observed_entries(type_tensor, convert(initial), r, out);
  CHECK(compute_relative_distance(read_values(out), corrected) < kTolerance);

  const Index indices[] = {kEntryCount - 1, 0, 777};
  check_close(executor.gaussian().gather_entries(r, indices),
              {residual.back(), residual[0], residual[777]});
}

}  // namespace

int main() {
  const backend::ModeVectors signal{make_positive_vector(0, 1), {}, make_positive_vector(2, 2)};
  for (int thread_count : {1, 2}) {
    cpu::CpuExecutor executor(thread_count);
    for (ScalarType scalar_type : kScalarTypes) {
      for (int mode = 0; mode < 3; ++mode) {
        const backend::KroneckerSpectrum spectrum{signal, mode, make_positive_vector(mode, 3)};
        test_spectral_gain(executor, scalar_type, spectrum);
        test_slice_sums(executor, scalar_type, spectrum, (mode + 1) % 3);
      }
      test_entry_type_kernels(executor, scalar_type);
    }
  }
}
