#include "backend/cpu/cross_product.hpp"

#include "backend/cpu/elementwise.hpp"
#include "backend/cpu/gram.hpp"
#include "backend/cpu/row_redistribution.hpp"
#include "base/matrix/complex_embedding.hpp"
#include "base/matrix/gemm.hpp"

namespace schatten::backend::cpu {
namespace {

template <class T>
void accumulate_cross_product(ParallelContext& context, const Tensor& a, const Tensor& b,
                              const Tiling& tiling, TilePartition partition, bool symmetrize,
                              MatrixMap total, Scratch scratch) {
  MixedPrecisionAccumulator<T> sum(total, scratch);
  for_each_partition_tile(context, tiling, partition, scratch, [&](Index tile, Scratch local) {
    const MatrixView<T> x = tiling.read_tile<T>(a.data<T>(), tile, local);
    const MatrixView<T> y = tiling.read_tile<T>(b.data<T>(), tile, local);
    const MatrixView<T> out = sum.add(x.cols);
    multiply_matrices(x, y.middle_rows(0, out.cols).transpose(), out, 1, 1);
    if (symmetrize) multiply_matrices(y, x.middle_rows(0, out.cols).transpose(), out, 1, 1);
  });
}

/// Returns this process's term of the result, for a mode whose rows are split.
Eigen::MatrixXd compute_split_cross_product(ParallelContext& context, const Tensor& a,
                                            const Tensor& b, bool symmetrize,
                                            const CrossProductTask& task) {
  const Unfolding u = Unfolding::from_mode(a.shape(), task.mode);
  Eigen::MatrixXd result = Eigen::MatrixXd::Zero(u.n, task.width);
  if (is_projection_cheaper(a.shape(), u, task.width, symmetrize ? 1 : 2)) {
    Eigen::MatrixXd leading = Eigen::MatrixXd::Identity(u.n, task.width);
    add_projected_product(context, a, b, u, make_map(leading), make_map(result));
    if (symmetrize) add_projected_product(context, b, a, u, make_map(leading), make_map(result));
    return result;
  }
  for_each_redistributed_block(context, {&a, &b}, u, nullptr, [&](auto columns, const Tensor&) {
    CrossProductTask part{0, task.width};
    compute_cross_products(context, columns[0], columns[1], symmetrize, {&part, 1});
    result += part.result;
  });
  return result;
}

}  // namespace

void compute_cross_products(ParallelContext& context, const Tensor& a, const Tensor& b,
                            bool symmetrize, std::span<CrossProductTask> tasks) {
  const Index partition_count = context.thread_count(), task_count = std::ssize(tasks);
  const Index part_count = get_part_count(a.shape().field());
  Scratch outer = context.create_scratch();
  MatrixMap* sums = outer.allocate_array<MatrixMap>(task_count * partition_count);
  double cost = 0;
  for (Index job = 0; job < task_count * partition_count; ++job) {
    const CrossProductTask& task = tasks[job / partition_count];
    // Beyond half the columns, the full product plus its transpose is cheaper than two partial
    // products.
    const Index n = a.shape()[task.mode];
    const Index width = symmetrize && 2 * task.width > n ? n : task.width;
    std::construct_at(sums + job, allocate_matrix(outer, n * part_count, width * part_count));
    cost += (kEntryCost + 2.0 * width * part_count) * a.size() / partition_count;
  }
  context.run_tasks(task_count * partition_count, cost, [&](Index job, const Scratch& scratch) {
    MatrixMap sum = sums[job];
    sum.setZero();
    const Unfolding u = Unfolding::from_mode(a.shape(), tasks[job / partition_count].mode);
    if (sum.size() == 0 || a.shape().has_split_rows(u)) return;
    const Tiling tiling(a.shape().get_local_unfolding(u));
    dispatch_scalar_type(a.scalar_type(), [&]<class T>(T) {
      accumulate_cross_product<T>(context, a, b, tiling, {job % partition_count, partition_count},
                                  symmetrize && sum.cols() < sum.rows(), sum, scratch);
    });
  });
  for (Index t = 0; t < task_count; ++t) {
    MatrixMap sum = sums[t * partition_count];
    for (Index partition = 1; partition < partition_count; ++partition)
      sum += sums[t * partition_count + partition];
    tasks[t].result = sum.leftCols(tasks[t].width * part_count);
    if (symmetrize && sum.cols() == sum.rows()) {
      tasks[t].result += sum.topRows(tasks[t].width * part_count).transpose();
    }
    if (a.shape().has_split_rows(Unfolding::from_mode(a.shape(), tasks[t].mode))) {
      tasks[t].result = compute_split_cross_product(context, a, b, symmetrize, tasks[t]);
    }
    a.shape().all_reduce_sum(tasks[t].result.data(), tasks[t].result.size());
    fold_to_embedding(make_map(tasks[t].result), a.shape().field());
  }
}

}  // namespace schatten::backend::cpu
