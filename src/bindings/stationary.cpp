#include <pybind11/eigen.h>

#include "gaussian/stationary_basis.hpp"
#include "gaussian/stationary_solver.hpp"
#include "runtime/float32_arrays.hpp"

namespace schatten::python {
namespace {

using backend::TransformDirection;
using Components = std::vector<Eigen::MatrixXd>;

/// Returns a new array with the shape of `tiles`, which `function(basis, x, out)` fills.
template <class Function>
py::object map_tiles(const py::array& tiles, const Components& components, int thread_count,
                     Function function) {
  const Tensor x = view_float32_tensor(tiles);
  // NumPy allocates the result, so that it shares the allocator of the arrays computed from it.
  const py::array result = ContiguousArray<float>(Shape(x.shape()));
  const Tensor out = view_float32_tensor(result);
  run_without_gil(thread_count, [&](Executor& executor) {
    gaussian::StationaryBasis basis(executor, x.shape(), components);
    function(basis, x, out);
  });
  return result;
}

py::object transform_tiles(const py::array& tiles, const Components& components, bool is_inverse,
                           int thread_count) {
  const auto direction = is_inverse ? TransformDirection::inverse : TransformDirection::forward;
  return map_tiles(tiles, components, thread_count,
                   [&](gaussian::StationaryBasis& basis, const Tensor& x, const Tensor& out) {
                     basis.apply_transform(x, direction, out);
                   });
}

py::object filter_tiles(const py::array& tiles, const Components& components,
                        const py::array& gains, int thread_count) {
  const StridedView gain_view = view_broadcast(gains, tiles);
  return map_tiles(tiles, components, thread_count,
                   [&](gaussian::StationaryBasis& basis, const Tensor& x, const Tensor& out) {
                     basis.apply_filter(x, gain_view, out);
                   });
}

gaussian::StationaryProblem read_stationary_problem(const py::dict& fields,
                                                    const py::array& tiles) {
  // The views refer to memory that `fields` keeps alive, so only arrays are accepted.
  const auto read_view = [&](py::handle array) {
    if (!py::isinstance<py::array>(array))
      throw py::type_error("missing_mask, precisions, window and gains must be NumPy arrays");
    return view_broadcast(array, tiles);
  };
  std::vector<gaussian::PreconditionerLevel> levels;
  for (py::handle level : fields["levels"])
    levels.push_back({read_view(level.attr("window")), read_view(level.attr("gains"))});
  return {.components = fields["components"].cast<Components>(),
          .missing_mask = read_view(fields["missing_mask"]),
          .precisions = read_view(fields["precisions"]),
          .levels = std::move(levels),
          .max_iterations = fields["max_iterations"].cast<int>(),
          .squared_change_threshold = fields["squared_change_threshold"].cast<double>()};
}

int solve_stationary_problem(const py::dict& fields, const py::array& tiles, int thread_count) {
  if (!tiles.writeable()) throw py::value_error("tiles must be writeable");
  const Tensor solution = view_float32_tensor(tiles);
  const gaussian::StationaryProblem problem = read_stationary_problem(fields, tiles);
  return run_without_gil(thread_count, [&](Executor& executor) {
    return gaussian::solve_stationary_problem(executor, problem, solution);
  });
}

}  // namespace

void bind_stationary(py::module_& module) {
  module.def("transform_tiles", transform_tiles);
  module.def("filter_tiles", filter_tiles);
  module.def("solve_stationary_problem", solve_stationary_problem);
}

}  // namespace schatten::python
