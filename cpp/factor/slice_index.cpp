#include "factor/slice_index.hpp"

#include "backend/cpu/elementwise.hpp"

namespace schatten::factor {

std::vector<Index> SliceIndex::find_empty_slices() const {
  std::vector<Index> empty_slices;
  for (Index i = 0; i + 1 < std::ssize(offsets); ++i) {
    if (offsets[i] == offsets[i + 1]) empty_slices.push_back(i);
  }
  return empty_slices;
}

namespace {

template <Index kPartCount>
std::vector<SliceIndex> sort_by_slice(Executor& executor, const PartitionedShape& shape,
                                      const Coordinate* coordinates,
                                      std::span<const double> values) {
  const Index order = shape.mode_count(), count = std::ssize(values) / kPartCount;
  std::vector<SliceIndex> slice_indices(order);
  executor.run_host_tasks(order, cpu::kEntryCost * order * count, [&](Index mode, const Scratch&) {
    SliceIndex& slices = slice_indices[mode];
    slices.offsets.resize(shape[mode] + 1);
    slices.other_coordinates.resize(count * (order - 1));
    slices.values.resize(values.size());
    for (Index entry = 0; entry < count; ++entry) {
      ++slices.offsets[coordinates[entry * order + mode] + 1];
    }
    std::partial_sum(slices.offsets.begin(), slices.offsets.end(), slices.offsets.begin());
    std::vector<Index> next_offsets = slices.offsets;
    for (Index entry = 0; entry < count; ++entry) {
      if (entry % cpu::kTaskEntryCount == 0) executor.check_cancellation();
      const Coordinate* index = coordinates + entry * order;
      const Index destination = next_offsets[index[mode]]++;
      for (Index part = 0; part < kPartCount; ++part) {
        slices.values[destination * kPartCount + part] = values[entry * kPartCount + part];
      }
      for (Index k = 0; k < order - 1; ++k) {
        slices.other_coordinates[destination * (order - 1) + k] = index[k + (k >= mode)];
      }
    }
  });
  return slice_indices;
}

}  // namespace

std::vector<SliceIndex> build_slice_indices(Executor& executor, const PartitionedShape& shape,
                                            const Coordinate* coordinates,
                                            std::span<const double> values) {
  return (shape.is_complex() ? sort_by_slice<2> : sort_by_slice<1>)(executor, shape, coordinates,
                                                                    values);
}

}  // namespace schatten::factor
