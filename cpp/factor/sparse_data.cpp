// Construction of `FactorData` from sparse (COO) entries, which stay in host memory.
#include "backend/tensor_operations.hpp"
#include "base/scale_factor.hpp"
#include "factor/data.hpp"

namespace schatten::factor {

FactorData FactorData::from_entries(Executor& executor, const Shape& shape,
                                    const Coordinate* coordinates, std::vector<double> values,
                                    bool absent_is_zero) {
  FactorData data{.shape = shape, .order = make_identity_order(std::ssize(shape))};
  data.n_observed = absent_is_zero ? count_entries(shape) : std::ssize(values);
  if (!values.empty()) {
    const Tensor borrowed({std::ssize(values)}, ScalarType::float64, values.data());
    data.scale_factor =
        compute_scale_factor(executor.vector().compute_max_abs(StridedView(borrowed)));
    backend::scale_tensor(executor, borrowed, 1 / data.scale_factor);
    data.squared_norm = executor.vector().compute_squared_norm(borrowed);
    data.mean = std::reduce(values.begin(), values.end()) / data.n_observed;
  }
  data.slice_indices = build_slice_indices(executor, shape, coordinates, values);
  return data;
}

}  // namespace schatten::factor
