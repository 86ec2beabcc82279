#include "patches/completion.hpp"
#include "patches/denoising.hpp"
#include "runtime/float32_arrays.hpp"

namespace schatten::python {
namespace {

using backend::PatchExtents;
using backend::PatchGeometry;

PatchGeometry read_geometry(py::handle geometry) {
  return {.patch_shape = geometry.attr("patch_shape").cast<PatchExtents>(),
          .strides = geometry.attr("strides").cast<PatchExtents>(),
          .search_shape = geometry.attr("search_shape").cast<PatchExtents>(),
          .group_size = geometry.attr("group_size").cast<Index>()};
}

py::object denoise_patches(const py::array& channels, const std::optional<py::array>& variances,
                           py::handle geometry, py::handle joint_geometry, int thread_count) {
  patches::DenoisingProblem problem = {.noisy = view_float32_tensor(channels),
                                       .geometry = read_geometry(geometry)};
  if (variances) problem.variances = view_broadcast(*variances, channels);
  if (!joint_geometry.is_none()) problem.joint_geometry = read_geometry(joint_geometry);
  const py::array result = ContiguousArray<float>(Shape(problem.noisy.shape()));
  const Tensor out = view_float32_tensor(result);
  run_without_gil(thread_count,
                  [&](Executor& executor) { patches::denoise_patches(executor, problem, out); });
  return result;
}

void complete_patches(const py::array& channels, const py::array& missing_mask, py::handle geometry,
                      double initial_deviation, double final_deviation, int iteration_count,
                      int thread_count) {
  if (!channels.writeable()) throw py::value_error("channels must be writeable");
  const Tensor estimate = view_float32_tensor(channels);
  const patches::CompletionProblem problem = {
      .missing_mask = view_broadcast(missing_mask, channels),
      .geometry = read_geometry(geometry),
      .initial_deviation = initial_deviation,
      .final_deviation = final_deviation,
      .iteration_count = iteration_count};
  run_without_gil(thread_count, [&](Executor& executor) {
    patches::complete_patches(executor, problem, estimate);
  });
}

}  // namespace

void bind_patches(py::module_& module) {
  module.def("denoise_patches", denoise_patches);
  module.def("complete_patches", complete_patches);
}

}  // namespace schatten::python
