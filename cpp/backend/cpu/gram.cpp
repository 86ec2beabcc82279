#include "backend/cpu/gram.hpp"

#include "backend/cpu/elementwise.hpp"
#include "backend/cpu/row_redistribution.hpp"
#include "base/matrix/complex_embedding.hpp"
#include "base/matrix/gemm.hpp"

namespace schatten::backend::cpu {
namespace {

template <class U, class T>
void accumulate_gram(ParallelContext& context, const T* x, const Tiling& tiling,
                     TilePartition partition, MatrixMap gram, Scratch& scratch) {
  MixedPrecisionAccumulator<U> sum(gram, scratch);
  for_each_partition_tile(context, tiling, partition, scratch, [&](Index tile, Scratch local) {
    const MatrixView<U> block = tiling.read_tile<U>(x, tile, local);
    add_outer_product(block, sum.add(block.cols));
  });
}

}  // namespace

void accumulate_gram(ParallelContext& context, const Tensor& x, Unfolding unfolding,
                     TilePartition partition, ScalarType scalar_type, MatrixMap gram,
                     Scratch scratch) {
  const Tiling tiling(unfolding, is_gram_computed_in_strips(unfolding.real_rows()));
  if (scalar_type == ScalarType::float32) {
    return accumulate_gram<float>(context, x.data<float>(), tiling, partition, gram, scratch);
  }
  dispatch_scalar_type(x.scalar_type(), [&]<class T>(T) {
    accumulate_gram<double>(context, x.data<T>(), tiling, partition, gram, scratch);
  });
}

void accumulate_gram_product(ParallelContext& context, const Tensor& x, Unfolding unfolding,
                             TilePartition partition, MatrixMap basis, MatrixMap image,
                             Scratch scratch) {
  const Tiling tiling(unfolding);
  const bool row_major = tiling.row_major();
  dispatch_scalar_type(x.scalar_type(), [&]<class T>(T) {
    const auto projector =
        MatrixView<T>::allocate(scratch, basis.cols(), basis.rows(),
                                should_use_row_major(basis.cols(), basis.rows(), row_major));
    if (projector.row_major) {
      convert_values(basis.data(), basis.size(), projector.data);
    } else {
      Eigen::Map<DynamicMatrix<T>>(projector.data, basis.cols(), basis.rows()) =
          basis.transpose().cast<T>();
    }
    MixedPrecisionAccumulator<T> sum(image, scratch);
    for_each_partition_tile(context, tiling, partition, scratch, [&](Index tile, Scratch local) {
      const MatrixView<T> block = tiling.read_tile<T>(x.data<T>(), tile, local);
      const auto projected = MatrixView<T>::allocate(local, basis.cols(), block.cols, row_major);
      multiply_matrices(projector, block, projected);
      multiply_matrices(block, projected.transpose(), sum.add(block.cols), 1, 1);
    });
  });
}

void accumulate_qr_factor(ParallelContext& context, const Tensor& x, Unfolding unfolding,
                          TilePartition partition, MatrixMap r_factor, Scratch scratch) {
  const Tiling tiling(unfolding);
  for_each_partition_tile(context, tiling, partition, scratch, [&](Index tile, Scratch local) {
    const MatrixView<double> block = dispatch_scalar_type(x.scalar_type(), [&]<class T>(T) {
      return tiling.pack_tile<double>(x.data<T>(), tile, local);
    });
    double* columns = block.data;
    if (!block.row_major) {
      MatrixMap transposed = allocate_matrix(local, block.cols, block.rows);
      transposed = MatrixMap(block.data, block.rows, block.cols).transpose();
      columns = transposed.data();
    }
    lapack::tpqrt(block.cols, block.rows, r_factor.data(), columns, local);
  });
}

void apply_gram(ParallelContext& context, const Tensor& x, Unfolding unfolding, MatrixMap basis,
                MatrixMap image) {
  const auto accumulate_columns = [&](const Tensor& columns, Unfolding u) {
    Scratch outer = context.create_scratch();
    MatrixMap total = allocate_matrix(outer, image.rows(), image.cols());
    const Index partition_count = select_min<Index>(context.thread_count(), Tiling(u).count());
    context.reduce_tasks(partition_count, (kEntryCost + 4.0 * basis.cols()) * u.size(),
                         {total.data(), std::size_t(total.size())},
                         [&](Index partition, const Scratch& scratch, double* sum) {
                           accumulate_gram_product(context, columns, u,
                                                   {partition, partition_count}, basis,
                                                   {sum, image.rows(), image.cols()}, scratch);
                         });
    image += total;
  };
  image.setZero();
  if (!x.shape().has_split_rows(unfolding)) {
    accumulate_columns(x, x.shape().get_local_unfolding(unfolding));
  } else if (is_projection_cheaper(x.shape(), unfolding, basis.cols(), 1)) {
    add_projected_product(context, x, x, unfolding, basis, image);
  } else {
    for_each_redistributed_block(
        context, {&x}, unfolding, nullptr, [&](auto columns, const Tensor&) {
          accumulate_columns(columns[0], Unfolding::from_mode(columns[0].shape(), 0));
        });
  }
  x.shape().all_reduce_sum(image.data(), image.size());
  fold_to_embedding(image, unfolding.field);
}

// Factors are merged pairwise along a binary tree. A sum with zeros then broadcasts the result.
void merge_qr_factors(const PartitionedShape& shape, MatrixMap r_factor, Scratch scratch) {
  if (!shape.is_split()) return;
  const Communicator& communicator = *shape.communicator();
  MatrixMap other = allocate_matrix(scratch, r_factor.rows(), r_factor.cols());
  for (int step = 1, process_index = communicator.process_index();
       step < communicator.process_count(); step *= 2) {
    const bool is_sender = process_index % (2 * step) == step;
    const bool is_receiver =
        process_index % (2 * step) == 0 && process_index + step < communicator.process_count();
    std::vector<Range> sent(communicator.process_count()), received(communicator.process_count());
    if (is_sender) sent[process_index - step].count = r_factor.size();
    if (is_receiver) received[process_index + step].count = r_factor.size();
    communicator.exchange_all_to_all(r_factor.data(), sent, other.data(), received,
                                     ScalarType::float64);
    if (is_sender) r_factor.setZero();
    if (is_receiver)
      lapack::tpqrt(r_factor.rows(), r_factor.rows(), r_factor.data(), other.data(), scratch);
  }
  shape.all_reduce_sum(r_factor.data(), r_factor.size());
}

}  // namespace schatten::backend::cpu
