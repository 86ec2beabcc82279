#include "convex/problem/tubal_block.hpp"

#include "backend/kernels/admm_kernels.hpp"

namespace schatten::convex {
namespace {

using backend::SliceSvdMethod;

std::vector<int> list_other_positions(int mode_count, std::array<int, 2> positions) {
  std::vector<int> others;
  for (int k = 0; k < mode_count; ++k) {
    if (k != positions[0] && k != positions[1]) others.push_back(k);
  }
  return others;
}

}  // namespace

TubalBlock::TubalBlock(const BlockDescriptor& descriptor, TransformKind kind,
                       const PartitionedShape& shape, std::array<int, 2> positions)
    : SchattenBlock(descriptor, 1, 1),
      transformed_shape_(kind == TransformKind::fourier && !shape.is_complex() ? shape.to_complex()
                                                                               : shape),
      transformed_positions_(list_other_positions(shape.mode_count(), positions)),
      transform_(kind, transformed_shape_, transformed_positions_) {
  // The rows are the shorter mode. Of two equal ones they are the inner, which is faster to read.
  std::ranges::sort(positions, {}, [&](int k) { return std::pair(shape[k], -k); });
  const auto rows = Unfolding::from_mode(transformed_shape_, positions[0]),
             cols = Unfolding::from_mode(transformed_shape_, positions[1]);
  list_slices(transformed_shape_.field() != shape.field());
  batch_ = {slices_, rows.n, cols.n, rows.after, cols.after};
  unfolding = {
      .n = cols.cols(), .after = cols.n * get_part_count(shape.field()), .field = shape.field()};
}

// The Fourier transform of a real tensor at the negated indices is its complex conjugate.
void TubalBlock::list_slices(bool has_conjugate_pairs) {
  slices_ = {{0, 0}};
  for (int k : transformed_positions_) {
    const auto mode = Unfolding::from_mode(transformed_shape_, k);
    std::vector<backend::SliceOffsets> extended;
    for (const auto [offset, conjugate_offset] : slices_) {
      for (Index i = 0; i < mode.n; ++i) {
        extended.push_back(
            {offset + i * mode.after, conjugate_offset + (mode.n - i) % mode.n * mode.after});
      }
    }
    slices_ = std::move(extended);
  }
  std::erase_if(slices_, [&](const auto& slice) {
    return has_conjugate_pairs && slice.conjugate_offset < slice.offset;
  });
  for (auto& [offset, conjugate_offset] : slices_) {
    if (!has_conjugate_pairs || conjugate_offset == offset) conjugate_offset = -1;
  }
}

const Tensor& TubalBlock::apply_transform(Executor& executor, const Tensor& x,
                                          const Tensor* out) const {
  const bool changes_field = x.shape().field() != transformed_shape_.field();
  if (changes_field || !out) {
    Tensor& workspace = workspaces_[x.scalar_type() == ScalarType::float64];
    if (!workspace) workspace = executor.allocate_tensor(transformed_shape_, x.scalar_type());
    out = &workspace;
  }
  if (changes_field) executor.slice().convert_field(x, *out);
  transform_.apply_forward(executor, changes_field ? *out : x, *out);
  return *out;
}

void TubalBlock::collect_values(MatrixMap slice_values, linalg::ModeSvd& spectrum) const {
  VectorMap values = spectrum.resize_values(unfolding.rows());
  Index count = 0;
  for (std::size_t k = 0; k < slices_.size(); ++k) {
    for (int copy = slices_[k].conjugate_offset < 0; copy < 2; ++copy, count += batch_.rows) {
      values.segment(count, batch_.rows) = slice_values.col(k);
    }
  }
  std::ranges::sort(values, std::greater());
}

void TubalBlock::request_spectrum(Executor& executor, const linalg::ModeSvdTask& task,
                                  std::vector<linalg::ModeSvdTask>&) const {
  // A Gram matrix resolves each singular value to the square root of its relative error.
  const double gram_error = batch_.rows * std::sqrt(get_unit_roundoff(ScalarType::float64));
  const bool needs_small_values =
      task.requirements.absolute_error == 0 && task.requirements.relative_error < gram_error;
  Scratch scratch = executor.create_scratch();
  const MatrixMap values = allocate_matrix(scratch, batch_.rows, std::ssize(slices_));
  // The transform is in float64, so that a certificate holds for a float32 tensor too.
  Tensor& copy = float64_copy_;
  const bool is_float32 = task.tensor->scalar_type() == ScalarType::float32;
  if (is_float32) {
    if (!copy) copy = executor.allocate_tensor(task.tensor->shape(), ScalarType::float64);
    const backend::LinearTerm term{&copy, task.tensor, 1};
    executor.admm().assign_linear_combinations({&term, 1});
  }
  executor.slice().compute_slice_values(
      is_float32 ? apply_transform(executor, copy, &copy)
                 : apply_transform(executor, *task.tensor, nullptr),
      batch_, needs_small_values ? SliceSvdMethod::accurate : SliceSvdMethod::gram, values);
  collect_values(values, *task.spectrum);
}

std::optional<Index> TubalBlock::store_prox(Executor& executor, const linalg::ModeSvdTask& task,
                                            const Tensor& out) const {
  const double threshold = task.requirements.value_threshold;
  Scratch scratch = executor.create_scratch();
  const MatrixMap values = allocate_matrix(scratch, batch_.rows, std::ssize(slices_));
  const Tensor& transformed = apply_transform(executor, *task.tensor, &out);
  executor.slice().threshold_slices(transformed, batch_, threshold,
                                    task.requirements.absolute_error, values);
  transform_.apply_inverse(executor, transformed, transformed);
  if (&transformed != &out) executor.slice().convert_field(transformed, out);
  collect_values(values, *task.spectrum);
  return (values.array() > threshold).colwise().count().maxCoeff();
}

}  // namespace schatten::convex
