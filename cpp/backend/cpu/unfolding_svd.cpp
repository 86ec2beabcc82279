#include "backend/cpu/unfolding_svd.hpp"

#include <memory>
#include <tuple>

#include "backend/cpu/gram.hpp"
#include "backend/cpu/row_redistribution.hpp"
#include "base/matrix/complex_embedding.hpp"

namespace schatten::backend::cpu {
namespace {

// Flops below which a partition of the columns does not justify a thread.
constexpr double kMinPartitionCost = 1.5e6;

/// The partial sums of one task: one matrix for each partition of the unfolding's columns.
class SvdAccumulator {
 public:
  SvdAccumulator(UnfoldingSvdTask& task, int thread_count, Scratch& scratch)
      : task_(task),
        x_(*task.tensor),
        rows_(task.unfolding.real_rows()),
        cols_(task.algorithm == SvdAlgorithm::subspace_step ? task.basis->cols() : rows_) {
    const auto limit_by_cost =
        static_cast<Index>((task.total_cost - task.factorization_cost) / kMinPartitionCost);
    // The partial sums take at most half as many entries as the tensor.
    const Index limit_by_memory = task.unfolding.cols() / (2 * cols_);
    partition_count_ = clip<Index>(select_min(limit_by_cost, limit_by_memory), 1, thread_count);
    pending_count_ = partition_count_;
    sums_ = scratch.allocate_array<double>(partition_count_ * rows_ * cols_);
  }

  Index partition_count() const { return partition_count_; }
  double factorization_cost() const { return task_.factorization_cost; }

  /// Accumulates one partition. The thread that finishes last also factorizes, while the others go
  /// on to other tasks, unless the tensor is split and needs the sums of other processes.
  void run_partition(ParallelContext& context, Index index, const Scratch& scratch) {
    get_sum(index).setZero();
    if (!x_.shape().has_split_rows(task_.unfolding)) {
      accumulate_partition(context, x_, x_.shape().get_local_unfolding(task_.unfolding), index,
                           scratch);
    }
    if (--pending_count_ > 0 || x_.shape().is_split()) return;
    merge_partitions(scratch);
    factorize_sum(scratch);
  }

  /// Completes the sum of a split tensor.
  void reduce_over_processes(ParallelContext& context) {
    const PartitionedShape& shape = x_.shape();
    if (shape.has_split_rows(task_.unfolding)) {
      if (task_.algorithm == SvdAlgorithm::subspace_step) {
        return apply_gram(context, x_, task_.unfolding, task_.basis->matrix(), get_sum(0));
      }
      const auto accumulate_block = [&](std::span<const Tensor> columns, const Tensor&) {
        const Unfolding unfolding = Unfolding::from_mode(columns[0].shape(), 0);
        context.run_tasks(partition_count_, task_.total_cost,
                          [&](Index index, const Scratch& scratch) {
                            accumulate_partition(context, columns[0], unfolding, index, scratch);
                          });
      };
      for_each_redistributed_block(context, {&x_}, task_.unfolding, nullptr, accumulate_block);
    }
    merge_partitions(context.create_scratch());
    if (task_.algorithm == SvdAlgorithm::qr) {
      return merge_qr_factors(shape, get_sum(0), context.create_scratch());
    }
    shape.all_reduce_sum(sums_, rows_ * cols_);
  }

  /// Writes the task's outputs from the complete sum.
  void factorize_sum(Scratch scratch) {
    const Field field = task_.unfolding.field;
    task_.values->resize(cols_ / get_part_count(field));
    VectorMap values = task_.values->vector();
    if (task_.algorithm != SvdAlgorithm::qr) fold_to_embedding(get_sum(0), field);
    if (task_.algorithm == SvdAlgorithm::subspace_step) {
      task_.step = advance_subspace(task_.basis->matrix(), get_sum(0), values,
                                    task_.value_threshold, scratch, field);
      return;
    }
    const bool compute_vectors = task_.compute_vectors;
    MatrixMap basis = task_.basis->resize(rows_, compute_vectors ? rows_ : 0);
    if (task_.algorithm == SvdAlgorithm::gram) {
      decompose_hermitian(get_sum(0), values, field, scratch, compute_vectors);
      values = values.array().max(0.0).sqrt();
      if (compute_vectors) basis = get_sum(0);
      return;
    }
    if (field == Field::complex) {
      // The rows of the real factor, read as complex columns, have the Gram matrix of X.
      get_sum(0).transposeInPlace();
      lapack::zgesdd(values.size(), rows_, sums_, values.data(),
                     compute_vectors ? basis.data() : nullptr, scratch);
      return complete_embedding(basis, field);
    }
    double* left = compute_vectors ? scratch.allocate_array<double>(rows_ * rows_) : nullptr;
    lapack::gesdd(rows_, rows_, sums_, values.data(), left, basis.data(), scratch);
    if (compute_vectors) basis.transposeInPlace();
  }

 private:
  MatrixMap get_sum(Index index) const { return {sums_ + index * rows_ * cols_, rows_, cols_}; }

  void accumulate_partition(ParallelContext& context, const Tensor& x, Unfolding unfolding,
                            Index index, const Scratch& scratch) {
    const TilePartition partition{index, partition_count_};
    const MatrixMap sum = get_sum(index);
    if (task_.algorithm == SvdAlgorithm::subspace_step) {
      accumulate_gram_product(context, x, unfolding, partition, task_.basis->matrix(), sum,
                              scratch);
    } else if (task_.algorithm == SvdAlgorithm::qr) {
      accumulate_qr_factor(context, x, unfolding, partition, sum, scratch);
    } else {
      accumulate_gram(context, x, unfolding, partition, task_.gram_scalar_type, sum, scratch);
    }
  }

  void merge_partitions(const Scratch& scratch) {
    for (Index index = 1; index < partition_count_; ++index) {
      if (task_.algorithm == SvdAlgorithm::qr) {
        lapack::tpqrt(rows_, rows_, sums_, get_sum(index).data(), scratch);
      } else {
        get_sum(0) += get_sum(index);
      }
    }
  }

  UnfoldingSvdTask& task_;
  const Tensor& x_;
  const Index rows_, cols_;  // of each partial sum
  Index partition_count_;
  std::atomic<Index> pending_count_;
  double* sums_;
};

struct Job {
  SvdAccumulator* accumulator;
  Index partition;
};

}  // namespace

void decompose_unfoldings(ParallelContext& context, std::span<UnfoldingSvdTask> tasks) {
  const Index task_count = std::ssize(tasks);
  Scratch scratch = context.create_scratch();
  auto* accumulators = scratch.allocate_array<SvdAccumulator>(task_count);
  auto** split = scratch.allocate_array<SvdAccumulator*>(task_count);
  Job* jobs = scratch.allocate_array<Job>(task_count * context.thread_count());
  Index job_count = 0, split_count = 0;
  double cost = 0;
  for (UnfoldingSvdTask& task : tasks) {
    SvdAccumulator* accumulator =
        std::construct_at(accumulators++, task, context.thread_count(), scratch);
    cost += task.total_cost;
    if (task.tensor->shape().is_split()) split[split_count++] = accumulator;
    for (Index index = 0; index < accumulator->partition_count(); ++index) {
      jobs[job_count++] = {accumulator, index};
    }
  }
  // A thread stays on one partition, and starts with the longest factorization so that it overlaps
  // the other tasks.
  std::ranges::sort(jobs, jobs + job_count, {}, [](const Job& job) {
    return std::tuple(job.partition, -job.accumulator->factorization_cost(), job.accumulator);
  });
  context.run_tasks(job_count, cost, [&](Index job, const Scratch& local) {
    jobs[job].accumulator->run_partition(context, jobs[job].partition, local);
  });
  for (Index i = 0; i < split_count; ++i) split[i]->reduce_over_processes(context);
  context.run_tasks(split_count, cost,
                    [&](Index i, const Scratch& local) { split[i]->factorize_sum(local); });
}

}  // namespace schatten::backend::cpu
