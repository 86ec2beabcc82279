#include "backend/tensor_operations.hpp"

namespace schatten::backend {

Tensor copy_tensor(Executor& executor, const StridedView& source, ScalarType scalar_type,
                   double scale) {
  Tensor copy = executor.allocate_tensor(source.shape(), scalar_type);
  executor.vector().copy_strided(copy, source, scale);
  return copy;
}

Tensor make_contiguous(Executor& executor, const StridedView& x) {
  const Tensor view = x.as_tensor();
  return view ? view : copy_tensor(executor, x, x.scalar_type());
}

Tensor create_zeros(Executor& executor, const PartitionedShape& shape, ScalarType scalar_type) {
  const double zero = 0;
  const StridedView broadcast(&zero, ElementType::float64, shape, Shape(shape.size(), 0));
  return copy_tensor(executor, broadcast, scalar_type);
}

void scale_tensor(Executor& executor, const Tensor& x, double scale) {
  if (scale != 1) executor.vector().copy_strided(x, StridedView(x), scale);
}

Tensor compute_mode_product(Executor& executor, const Tensor& x, int mode,
                            const Eigen::Ref<const Eigen::MatrixXd>& matrix) {
  PartitionedShape shape = x.shape();
  shape[mode] = matrix.rows() / get_part_count(shape.field());
  const Tensor out = executor.allocate_tensor(shape, x.scalar_type());
  ModeOperator mode_operator;
  mode_operator.set_dense(matrix, x.scalar_type());
  executor.mode().apply_mode_operator(x, Unfolding::from_mode(x.shape(), mode), mode_operator, out);
  return out;
}

Tensor project_out_subspace(Executor& executor, const Tensor& x, int mode,
                            const Eigen::MatrixXd& basis) {
  const Tensor out = executor.allocate_tensor(x.shape(), x.scalar_type());
  ModeOperator projector;
  projector.set_product(-basis, basis, true, x.scalar_type(), executor.create_scratch());
  executor.mode().apply_mode_operator(x, Unfolding::from_mode(x.shape(), mode), projector, out);
  return out;
}

}  // namespace schatten::backend
