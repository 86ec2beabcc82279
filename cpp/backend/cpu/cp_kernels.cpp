#include "backend/cpu/cp_kernels.hpp"

#include "backend/cpu/elementwise.hpp"
#include "backend/cpu/khatri_rao.hpp"
#include "backend/cpu/mask_traversal.hpp"

namespace schatten::backend::cpu {
namespace {

/// The factors of the modes [first, last), restricted to the indices that this process stores.
class LocalFactors {
 public:
  LocalFactors(const PartitionedShape& shape, FactorList factors, ModeGroup modes)
      : factors_(factors.begin() + modes.first, factors.begin() + modes.last) {
    if (modes.first > 0 || !shape.is_split()) return;
    const Range local = shape.get_local_range(0);
    split_factor_ = factors[0]->middleCols(local.first, local.count);
    factors_[0] = &split_factor_;
  }
  LocalFactors(const LocalFactors&) = delete;
  LocalFactors& operator=(const LocalFactors&) = delete;

  FactorList get_list() const { return factors_; }

 private:
  std::vector<const Eigen::MatrixXd*> factors_;
  Eigen::MatrixXd split_factor_;
};

/// Views a float64 tensor of shape (count, rank) as a column-major matrix of shape (rank, count).
MatrixMap map_partial_result(const Tensor& partial) {
  return {partial.data<double>(), partial.shape()[1], partial.shape()[0]};
}

}  // namespace

void CpuCpKernels::contract_khatri_rao(const Tensor& x, FactorList factors, ModeGroup kept_modes,
                                       const Tensor& partial) {
  const bool keeps_prefix = kept_modes.first == 0;
  const LocalFactors contracted(
      x.shape(), factors,
      keeps_prefix ? ModeGroup{kept_modes.last, x.order()} : ModeGroup{0, kept_modes.first});
  contract_outer_modes(context_, x,
                       keeps_prefix ? ContractionSide::trailing : ContractionSide::leading,
                       contracted.get_list(), map_partial_result(partial));
}

void CpuCpKernels::contract_partial_result(const PartitionedShape& shape, const Tensor& partial,
                                           FactorList factors, ModeGroup kept_modes, int mode,
                                           MatrixMap out) {
  const Range local = shape.get_local_range(mode);
  out.setZero();
  accumulate_mode_contraction(context_, map_partial_result(partial),
                              LocalFactors(shape, factors, kept_modes).get_list(), shape.field(),
                              mode - kept_modes.first,
                              {out.data() + local.first * out.rows(), out.rows(), local.count});
  shape.all_reduce_sum(out.data(), out.size());
}

double CpuCpKernels::compute_cp_residual(const Tensor& x, double scale, FactorList factors,
                                         int leading_mode_count) {
  const LocalFactors leading(x.shape(), factors, {0, leading_mode_count});
  double squared_error = sum_squared_residuals(context_, x, scale, leading.get_list(),
                                               factors.subspan(leading_mode_count));
  x.shape().all_reduce_sum(&squared_error, 1);
  return squared_error;
}

CooEntries CpuCpKernels::extract_observed_entries(const Tensor& x, const ObservedMask& mask) {
  const std::uint8_t* flags = get_mask_flags(mask);
  const Index part_count = get_part_count(x.shape().field());
  PartitionedShape shape = x.shape().to_real();
  shape.resize(x.shape().mode_count());
  const Index order = std::ssize(shape), fibre_length = shape.back();
  const Index local_count =
      shape.is_split() ? std::count(flags, flags + x.size(), 1) : mask.observed_count / part_count;
  // A branch on the flag would be mispredicted. So every entry is written, and `count` advances
  // only after an observed one, which requires room for one extra entry.
  std::vector<Coordinate> coordinates((local_count + 1) * order);
  std::vector<double> values((local_count + 1) * part_count), fibre(fibre_length * part_count);
  Index count = 0;
  for_each_last_mode_fibre(shape, [&](Index offset, const std::vector<Index>& index) {
    if (offset % kTaskEntryCount < fibre_length) context_.check_cancellation();
    x.load(offset * part_count, fibre_length * part_count, fibre.data());
    const Index first = count;
    const auto append_entries = [&]<Index kPartCount>() {
      for (Index i = 0; i < fibre_length; ++i) {
        coordinates[count * order + order - 1] = static_cast<Coordinate>(i);
        for (Index part = 0; part < kPartCount; ++part) {
          values[count * kPartCount + part] = fibre[i * kPartCount + part];
        }
        count += flags[(offset + i) * kPartCount];
      }
    };
    part_count == 1 ? append_entries.operator()<1>() : append_entries.operator()<2>();
    for (Index k = 0; k < order - 1; ++k) {
      const auto coordinate = static_cast<Coordinate>(index[k]);
      for (Index entry = first; entry < count; ++entry) coordinates[entry * order + k] = coordinate;
    }
  });
  coordinates.resize(local_count * order);
  values.resize(local_count * part_count);
  return {std::move(coordinates), std::move(values)};
}

}  // namespace schatten::backend::cpu
