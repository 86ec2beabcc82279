#include "backend/cpu/stationary_kernels.hpp"

#include "backend/cpu/elementwise.hpp"

namespace schatten::backend::cpu {

void CpuStationaryKernels::apply_cosine_transform(const Tensor& x, int mode,
                                                  TransformDirection direction, const Tensor& out) {
  const Unfolding unfolding = Unfolding::from_mode(x.shape(), mode);
  const CosineTransform& transform =
      cosine_transforms_.try_emplace({unfolding.n, unfolding.cols()}, unfolding.n, unfolding.cols())
          .first->second;
  transform.apply(context_, x.data<float>(), unfolding, direction, out.data<float>());
}

void CpuStationaryKernels::multiply_entries(const Tensor& x, const StridedView& factors,
                                            const Tensor& out) {
  for_each_chunk(context_, x.size(), [&](Index offset, Index count, Scratch scratch) {
    float *chunk = scratch.allocate_array<float>(count), *to = out.data<float>() + offset;
    const float* from = x.data<float>() + offset;
    factors.gather(offset, count, chunk);
    for_each_index(count, [=](Index i) { to[i] = chunk[i] * from[i]; });
  });
}

double CpuStationaryKernels::accumulate_product(const ProductAccumulation& arguments) {
  const auto accumulate_chunk = [&](Index offset, Index count, Scratch scratch, double* sum) {
    float *factors = scratch.allocate_array<float>(count),
          *total = arguments.total.data<float>() + offset;
    const float *x = arguments.x.data<float>() + offset,
                *operand = arguments.inner_product_operand.data<float>() + offset;
    arguments.factors.gather(offset, count, factors);
    if (arguments.is_first_term) {
      for_each_index(count, [=](Index i) { total[i] = factors[i] * x[i]; });
    } else {
      for_each_index(count, [=](Index i) { total[i] += factors[i] * x[i]; });
    }
    *sum += sum_terms(count, [=](Index i) { return total[i] * operand[i]; });
  };
  double inner_product = 0;
  reduce_chunks(context_, arguments.x.size(), {&inner_product, 1}, accumulate_chunk);
  return inner_product;
}

double CpuStationaryKernels::apply_descent_step(const DescentStep& step) {
  const float *direction = step.direction.data<float>(),
              *product = step.hessian_product.data<float>();
  float *solution = step.solution.data<float>(), *gradient = step.gradient.data<float>();
  return sum_elements(context_, step.solution.size(),
                      [=, step_length = float(step.step_length)](Index i) {
                        const float change = step_length * direction[i];
                        solution[i] -= change;
                        gradient[i] -= step_length * product[i];
                        return change * change;
                      });
}

}  // namespace schatten::backend::cpu
