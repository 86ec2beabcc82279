// The patch kernels agree with a plain search, an eigendecomposition and dense transforms.
#include <Eigen/Eigenvalues>
#include <numbers>

#include "backend/cpu/cpu_executor.hpp"
#include "backend/kernels/patch_kernels.hpp"
#include "samples.hpp"

namespace {

using namespace schatten;
using namespace schatten::samples;
using namespace schatten::backend;
using Eigen::MatrixXd;
using Eigen::VectorXd;

template <class Body>
void for_each_position(const PatchExtents& shape, Body body) {
  for (Index i = 0; i < count_entries(shape); ++i) {
    PatchExtents index;
    for (Index k = 4, rest = i; k-- > 0; rest /= shape[k]) index[k] = rest % shape[k];
    body(index);
  }
}

MatrixXd compute_haar_matrix(Index order) {
  if (order == 1) return MatrixXd::Ones(1, 1);
  const MatrixXd half = compute_haar_matrix(order / 2);
  MatrixXd matrix = MatrixXd::Zero(order, order);
  for (Index j = 0; j < order; ++j) {
    matrix.col(j).head(order / 2) = half.col(j / 2);
    matrix(order / 2 + j / 2, j) = j % 2 ? -1 : 1;
  }
  return matrix / std::numbers::sqrt2;
}

/// Two channels of small integers, so that distances are exact, and their filters in float64.
struct Reference {
  PatchExtents shape;
  PatchGeometry geometry;
  Index channel_size = count_entries(shape), patch_size = count_entries(geometry.patch_shape);
  Values noisy = make_integers(1), pilot = make_integers(2);

  Values make_integers(std::uint64_t seed) const {
    const MatrixXd values =
        (make_random_matrix(2 * channel_size, 1, seed).array().sin() * 2).round();
    return {values.data(), values.data() + values.size()};
  }

  Index flatten(const PatchExtents& i) const {
    return ((i[0] * shape[1] + i[1]) * shape[2] + i[2]) * shape[3] + i[3];
  }

  VectorXd read_patch(const Values& x, Index offset, Index channel_count = 1) const {
    VectorXd patch(channel_count * patch_size);
    for (Index c = 0, j = 0; c < channel_count; ++c) {
      for_each_position(geometry.patch_shape, [&](const PatchExtents& i) {
        patch[j++] = x[c * channel_size + offset + flatten(i)];
      });
    }
    return patch;
  }

  std::vector<std::vector<Index>> match_patches() const {
    PatchExtents counts, limits, window;
    for (int k = 0; k < 4; ++k) {
      limits[k] = shape[k] - geometry.patch_shape[k];
      counts[k] = ceil_div(limits[k], geometry.strides[k]) + 1;
      window[k] = std::min(geometry.search_shape[k], limits[k] + 1);
    }
    std::vector<std::vector<Index>> groups;
    for_each_position(counts, [&](PatchExtents position) {
      PatchExtents first;
      for (int k = 0; k < 4; ++k) {
        position[k] = std::min(position[k] * geometry.strides[k], limits[k]);
        first[k] = std::clamp<Index>(position[k] - window[k] / 2, 0, limits[k] + 1 - window[k]);
      }
      const VectorXd patch = read_patch(noisy, flatten(position));
      std::vector<std::pair<double, Index>> candidates;
      for_each_position(window, [&](const PatchExtents& i) {
        const Index offset = flatten(first) + flatten(i);
        const double distance = (read_patch(noisy, offset) - patch).squaredNorm();
        candidates.emplace_back(offset == flatten(position) ? -1 : distance, offset);
      });
      std::ranges::sort(candidates);
      groups.emplace_back();
      for (Index i = 0; i < geometry.group_size; ++i) groups.back().push_back(candidates[i].second);
    });
    return groups;
  }

  /// Averages the rows that `filter(noisy, pilot)` leaves in `noisy`, with the weights it returns.
  template <class Filter>
  Values aggregate(Index channel_count, Filter filter) const {
    Values sums(noisy.size()), totals(noisy.size());
    for (const std::vector<Index>& group : match_patches()) {
      for (Index first = 0; first < 2 * channel_size; first += channel_count * channel_size) {
        MatrixXd y(geometry.group_size, channel_count * patch_size), p = y;
        for (Index r = 0; r < y.rows(); ++r) {
          y.row(r) = read_patch(noisy, first + group[r], channel_count);
          p.row(r) = read_patch(pilot, first + group[r], channel_count);
        }
        const VectorXd weights = filter(y, p);
        for (Index r = 0; r < y.rows(); ++r) {
          for (Index c = 0, j = 0; c < channel_count; ++c) {
            for_each_position(geometry.patch_shape, [&](const PatchExtents& i) {
              double weight = weights[r];
              for (int k = 0; k < 4; ++k) {
                if (const Index n = geometry.patch_shape[k]; n > 3)
                  weight *= 1 - 0.55 * std::pow(2.0 * i[k] / (n - 1) - 1, 2);
              }
              const Index entry = first + c * channel_size + group[r] + flatten(i);
              sums[entry] += weight * y(r, j++);
              totals[entry] += weight;
            });
          }
        }
      }
    }
    for (std::size_t i = 0; i < sums.size(); ++i) sums[i] /= totals[i];
    return sums;
  }

  Values apply_ridge_filter(double variance, Index channel_count) const {
    return aggregate(channel_count, [&](MatrixXd& y, const MatrixXd& p) -> VectorXd {
      y += 0.25 * (p - y);
      const Eigen::RowVectorXd mean = y.colwise().mean();
      y.rowwise() -= mean;
      const double ridge = 1.4 * variance * std::pow(std::sqrt(y.rows()) + std::sqrt(y.cols()), 2);
      const Eigen::SelfAdjointEigenSolver<MatrixXd> solver(y * y.transpose());
      const VectorXd gains = solver.eigenvalues().array() / (solver.eigenvalues().array() + ridge);
      const MatrixXd map =
          solver.eigenvectors() * gains.asDiagonal() * solver.eigenvectors().transpose();
      y = (map * y).rowwise() + mean;
      return 1 / (map.rowwise().squaredNorm().array() + 1.0 / y.rows());
    });
  }

  Values apply_wiener_filter(double variance) const {
    MatrixXd cosines(patch_size, patch_size);
    Index entry = 0;
    for_each_position(geometry.patch_shape, [&](const PatchExtents& frequency) {
      for_each_position(geometry.patch_shape, [&](const PatchExtents& i) {
        double& value = cosines.data()[entry++] = 1;
        for (int k = 0; k < 4; ++k) {
          const double n = geometry.patch_shape[k];
          value *= std::sqrt((frequency[k] ? 2 : 1) / n) *
                   std::cos(std::numbers::pi * frequency[k] * (i[k] + 0.5) / n);
        }
      });
    });
    const MatrixXd haar = compute_haar_matrix(geometry.group_size);
    return aggregate(1, [&](MatrixXd& y, const MatrixXd& p) -> VectorXd {
      const Eigen::ArrayXXd powers = (haar * p * cosines).array().square();
      MatrixXd gains = powers / (powers + variance);
      gains(0, 0) = 1;
      y = haar.transpose() * gains.cwiseProduct(haar * y * cosines) * cosines.transpose();
      return VectorXd::Constant(y.rows(), 1 / gains.squaredNorm());
    });
  }
};

void test_filters(const Reference& reference) {
  const Shape shape = {2, reference.shape[0], reference.shape[1], reference.shape[2],
                       reference.shape[3]};
  const Tensor noisy = make_tensor(reference.noisy, shape, ScalarType::float32),
               pilot = make_tensor(reference.pilot, shape, ScalarType::float32),
               out(shape, ScalarType::float32);
  const float half = 0.5;
  const StridedView none, variances(&half, ElementType::float32, shape, Shape(5, 0));
  const auto check_filter = [&](const GroupFilter& filter, const Values& expected) {
    std::vector<Values> results;
    for (int thread_count : {1, 2}) {
      cpu::CpuExecutor executor(thread_count);
      PatchKernels& kernels = executor.patches();
      kernels.filter_groups(kernels.match_patches(noisy, 1, reference.geometry, none), filter);
      results.push_back(read_values(out));
    }
    CHECK(compute_relative_distance(results[0], expected) < 1e-5);
    CHECK(results[0] == results[1]);
  };
  GroupFilter filter = {GroupFilterKind::spectral, noisy, pilot, out, variances, 0.2, none, 0.25};
  check_filter(filter, reference.apply_ridge_filter(0.1, 1));
  filter.joins_channels = true;
  check_filter(filter, reference.apply_ridge_filter(0.1, 2));
  check_filter({GroupFilterKind::wiener, noisy, pilot, out, none, 2, none},
               reference.apply_wiener_filter(2));
}

void test_only_targets_change() {
  const Reference reference = {{1, 1, 40, 40}, {{1, 1, 4, 4}, {1, 1, 3, 3}, {1, 1, 8, 8}, 16}};
  const Shape shape = {2, 1, 1, 40, 40};
  const Index target = 1600 + 845;
  Values flags(reference.noisy.size());
  flags[target] = 1;
  const Tensor x = make_tensor(reference.noisy, shape, ScalarType::float32),
               mask = make_tensor(flags, shape, ScalarType::float32);
  cpu::CpuExecutor executor(2);
  PatchKernels& kernels = executor.patches();
  const StridedView none, targets(mask);
  kernels.filter_groups(kernels.match_patches(x, 2, reference.geometry, targets),
                        {GroupFilterKind::spectral, x, x, x, none, 1, targets});
  const Values result = read_values(x);
  for (Index i = 0; i < x.size(); ++i) CHECK((result[i] != reference.noisy[i]) == (i == target));
  CHECK(throws<std::invalid_argument>(
      [&] { kernels.match_patches(x, 1, {{1, 1, 40, 38}, {1, 1, 1, 1}, {1, 1, 8, 8}, 8}, none); }));
}

}  // namespace

int main() {
  test_filters({{1, 1, 1, 300}, {{1, 1, 1, 19}, {1, 1, 1, 7}, {1, 1, 1, 70}, 64}});
  test_filters({{1, 1, 31, 37}, {{1, 1, 7, 6}, {1, 1, 5, 4}, {1, 1, 9, 11}, 32}});
  test_filters({{1, 6, 11, 14}, {{1, 1, 5, 5}, {1, 1, 4, 5}, {1, 3, 20, 8}, 16}});
  test_filters({{4, 5, 6, 7}, {{2, 3, 2, 3}, {2, 2, 2, 3}, {2, 2, 3, 3}, 8}});
  test_only_targets_change();
}
