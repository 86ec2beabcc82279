// A x and A^H u in one pass over a large matrix, whose time is that of reading it from memory.
//
// A complex matrix is read as a real one with interleaved parts. Its rows times (Re x, -Im x) and
// (Im x, Re x) are the two parts of A x, so each part is an independent real product.
#include "backend/cpu/elementwise.hpp"
#include "backend/cpu/split_kernels.hpp"
#include "base/scale_factor.hpp"

namespace schatten::backend::cpu {
namespace {

struct ProductOptions {
  /// Rows whose adjoint product is summed in the arithmetic's precision, before float64.
  Index panel_row_count = 128;
  /// Tasks for each thread. Each has its own copy of the adjoint product.
  Index tasks_per_thread = 4;
  /// The cost of one matrix entry, in the flops of `ParallelContext::run_tasks`.
  double entry_cost = 8;
};

constexpr ProductOptions kOptions;
constexpr Index kRowGroupSize = 4;

/// Word j of a quantized row holds columns j and j + word count, so that unpacking needs no shuffle
/// of vector lanes. The first is the word itself, and the second is the word shifted left by 16
/// bits.
using QuantizedWord = std::int32_t;
constexpr double kQuantizationUnit = 1 << 16;

template <class Entry>
constexpr Index kColumnsPerEntry = std::is_same_v<Entry, QuantizedWord> ? 2 : 1;

template <class T, class Entry>
T unpack_column(Entry entry, Index half) {
  if constexpr (kColumnsPerEntry<Entry> == 2)
    return T(entry << (16 * half));
  else
    return T(entry);
}

/// Four rows and a scalar for each. Rows beyond the end repeat the last one, with a scalar of 0.
template <class Entry, class T>
struct RowGroup {
  const Entry* rows[kRowGroupSize];
  T values[kRowGroupSize];
};

/// With `kForward`, sets the values of `next` to its rows times `x`. With `kAdjoint`, adds the rows
/// of `previous` times its values to `sums`. One loop does both, so that the rows of `next` stream
/// from memory while those of `previous` are in the cache.
template <bool kForward, bool kAdjoint, class Entry, class T>
void process_row_groups(RowGroup<Entry, T>& next, const RowGroup<Entry, T>& previous, const T* x,
                        T* sums, Index entry_count) {
  constexpr Index kLanes = kCacheLineSize / sizeof(T) / kColumnsPerEntry<Entry>;
  run_vectorized([&] {
    // Local copies, which no store can alias.
    const RowGroup<Entry, T> forward = next, adjoint = previous;
    const T* input = x;
    T* output = sums;
    const Index count = entry_count;
    T products[kRowGroupSize][kLanes] = {};
    const auto process_column = [&](Index j, Index lane) {
      for (Index half = 0; half < kColumnsPerEntry<Entry>; ++half) {
        const Index column = half * count + j;
        for (Index k = 0; kForward && k < kRowGroupSize; ++k) {
          products[k][lane] += unpack_column<T>(forward.rows[k][j], half) * input[column];
        }
        if constexpr (kAdjoint) {
          T sum = output[column];
          for (Index k = 0; k < kRowGroupSize; ++k)
            sum += adjoint.values[k] * unpack_column<T>(adjoint.rows[k][j], half);
          output[column] = sum;
        }
      }
    };
    Index first = 0;
    for (; first + kLanes <= count; first += kLanes) {
#pragma omp simd
      for (Index lane = 0; lane < kLanes; ++lane) process_column(first + lane, lane);
    }
    for (; first < count; ++first) process_column(first, 0);
    for (Index k = 0; k < kRowGroupSize; ++k) {
      next.values[k] = std::accumulate(products[k], products[k] + kLanes, T{0});
    }
  });
}

/// A `MatrixProduct` on entries of type `Entry`, with arithmetic in `T`.
template <class Entry, class T>
class RowProducts {
 public:
  RowProducts(const MatrixProduct& product, const Entry* entries, const double* row_scales,
              Scratch& scratch)
      : product_(product),
        entries_(entries),
        row_scales_(row_scales),
        rows_(product.matrix.shape()[0]),
        cols_(product.matrix.size() / rows_),
        stride_(ceil_div(cols_, kColumnsPerEntry<Entry>)),
        part_count_(get_part_count(product.matrix.shape().field())) {
    const Tensor& input = product.x ? *product.x : product.image;
    input_scale_ = compute_scale_factor(find_max_term(
        input.size(), [values = input.data<double>()](Index i) { return std::abs(values[i]); }));
    if (!product.x) return;
    x_ = scratch.allocate_array<T>(part_count_ * cols_ + 1);
    x_[part_count_ * cols_] = 0;  // pads an odd number of quantized columns
    input.load(0, cols_, x_, 1 / input_scale_);
    for (Index j = 0; part_count_ == 2 && j < cols_; j += 2) {
      x_[cols_ + j] = x_[j + 1], x_[cols_ + j + 1] = x_[j];
      x_[j + 1] = -x_[j + 1];
    }
  }

  void run(ParallelContext& context) const {
    const Index panel_size = kOptions.panel_row_count;
    const Index task_count =
        select_min(kOptions.tasks_per_thread * context.thread_count(), ceil_div(rows_, panel_size));
    const auto run_task = [&](Index task, Scratch scratch, double* totals) {
      T* sums = product_.adjoint_image ? scratch.allocate_array<T>(cols_ + 1) : nullptr;
      const Index end = rows_ * (task + 1) / task_count;
      for (Index first = rows_ * task / task_count; first < end; first += panel_size) {
        for (Index part = 0; part < part_count_; ++part) {
          if (sums) std::fill_n(sums, cols_ + 1, T{0});
          multiply_panel(first, select_min(first + panel_size, end), part, sums);
          if (sums) add_adjoint_part(sums, part, totals);
        }
      }
    };
    std::span<double> totals;
    if (product_.adjoint_image)
      totals = {product_.adjoint_image->data<double>(), std::size_t(cols_)};
    context.reduce_tasks(task_count, kOptions.entry_cost * rows_ * cols_, totals, run_task);
  }

 private:
  /// Stores the image of `row` given its inner product, and returns its factor in the adjoint.
  T finish_row(Index row, Index part, T inner_product) const {
    const Index i = row * part_count_ + part;
    const double scale = product_.scale * (row_scales_ ? row_scales_[row] / kQuantizationUnit : 1);
    double& image = product_.image.data<double>()[i];
    if (x_) image = scale * inner_product * input_scale_;
    if (!product_.adjoint_image) return 0;
    const double value = product_.target ? product_.target->data<double>()[i] - image : image;
    return T(value / input_scale_ * scale);
  }

  /// Computes one part of the image in the rows [begin, end). `sums` may be null.
  void multiply_panel(Index begin, Index end, Index part, T* sums) const {
    const T* x = x_ ? x_ + part * cols_ : nullptr;
    RowGroup<Entry, T> group{}, previous{};
    for (Index first = begin; first < end; first += kRowGroupSize, previous = group) {
      for (Index k = 0; k < kRowGroupSize; ++k) {
        group.rows[k] = entries_ + select_min(first + k, end - 1) * stride_;
      }
      const bool has_previous = sums && first > begin;
      if (x && has_previous) process_row_groups<true, true>(group, previous, x, sums, stride_);
      if (x && !has_previous) process_row_groups<true, false>(group, previous, x, sums, stride_);
      if (!x && has_previous) process_row_groups<false, true>(group, previous, x, sums, stride_);
      for (Index k = 0; k < kRowGroupSize; ++k) {
        group.values[k] = first + k < end ? finish_row(first + k, part, group.values[k]) : 0;
      }
    }
    if (sums) process_row_groups<false, true>(group, previous, x, sums, stride_);
  }

  /// Adds the contribution of one part of the image to the adjoint product `totals`.
  void add_adjoint_part(const T* sums, Index part, double* totals) const {
    const double scale = input_scale_;
    if (part_count_ == 1)
      return for_each_index(cols_, [=](Index j) { totals[j] += scale * sums[j]; });
    for (Index j = 0; j < cols_; j += 2) {
      totals[j] += scale * sums[j + part];
      totals[j + 1] += scale * (part == 0 ? -sums[j + 1] : sums[j]);
    }
  }

  const MatrixProduct& product_;
  const Entry* entries_;
  const double* row_scales_;  // null for all 1
  Index rows_, cols_, stride_, part_count_;
  T* x_ = nullptr;      // the real vector for each part of the image
  double input_scale_;  // by which `x_` and the adjoint sums are divided
};

/// Returns the scale of the row, which is infinite if an entry is not finite.
template <class T>
double quantize_row(const T* row, Index count, QuantizedWord* out) {
  constexpr double kMaxEntry = 32766;  // leaves room for the carry from the second column
  const double max_abs = find_max_term(
      count, [=](Index j) { return row[j] == row[j] ? std::abs(double(row[j])) : kInfinity; });
  const double scale = max_abs / kMaxEntry, factor = 1 / scale;
  const Index word_count = ceil_div(count, 2), pair_count = count / 2;
  if (!std::isnormal(scale)) return std::fill_n(out, word_count, 0), scale;
  // Truncation rounds down, because the offset makes every number positive.
  const auto round = [](double x) {
    return int(x + (kQuantizationUnit + 0.5)) - int(kQuantizationUnit);
  };
  const auto pack = [=](double first, double second) {
    const int low = round(factor * second) & 0xffff;
    return round(factor * first - low / kQuantizationUnit) * int(kQuantizationUnit) + low;
  };
  for_each_index(pair_count, [=](Index j) { out[j] = pack(row[j], row[word_count + j]); });
  if (pair_count < word_count) out[pair_count] = pack(row[pair_count], 0);
  return scale;
}

}  // namespace

QuantizedMatrix CpuSplitKernels::quantize_matrix(const Tensor& matrix) {
  const Index rows = matrix.shape()[0], cols = matrix.size() / rows;
  const QuantizedMatrix result{Tensor({rows, ceil_div(cols, 2)}, ScalarType::float32),
                               Tensor({rows}, ScalarType::float64)};
  auto* entries = static_cast<QuantizedWord*>(result.storage.address());
  const Index task_count = select_min(kOptions.tasks_per_thread * context_.thread_count(), rows);
  context_.run_tasks(
      task_count, kOptions.entry_cost * matrix.size(), [&](Index task, const Scratch&) {
        dispatch_scalar_type(matrix.scalar_type(), [&]<class T>(T) {
          for (Index i = rows * task / task_count; i < rows * (task + 1) / task_count; ++i) {
            result.row_scales.data<double>()[i] =
                quantize_row(matrix.data<T>() + i * cols, cols, entries + i * ceil_div(cols, 2));
          }
        });
      });
  return result;
}

void CpuSplitKernels::multiply_matrix(const MatrixProduct& product) {
  Scratch scratch = context_.create_scratch();
  if (const QuantizedMatrix* quantized = product.approximation) {
    const auto* entries = static_cast<const QuantizedWord*>(quantized->storage.address());
    return RowProducts<QuantizedWord, float>(product, entries, quantized->row_scales.data<double>(),
                                             scratch)
        .run(context_);
  }
  dispatch_scalar_type(product.matrix.scalar_type(), [&]<class Entry>(Entry) {
    RowProducts<Entry, double>(product, product.matrix.data<Entry>(), nullptr, scratch)
        .run(context_);
  });
}

}  // namespace schatten::backend::cpu
