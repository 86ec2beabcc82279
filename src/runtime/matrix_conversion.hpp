// Conversion between NumPy matrices and the core's host matrices, which embed complex ones.
#pragma once

#include <pybind11/eigen.h>

#include "base/matrix/complex_embedding.hpp"

namespace schatten::python {

/// Returns a float64 copy of `matrix`, or its real embedding if `field` is complex.
inline Eigen::MatrixXd import_matrix(pybind11::handle matrix, Field field) {
  if (field == Field::real) return matrix.cast<Eigen::MatrixXd>();
  return embed_complex(matrix.cast<Eigen::MatrixXcd>());
}

/// Returns `matrix` as a float64 array, or as a complex128 array if `field` is complex.
inline pybind11::object export_matrix(Eigen::MatrixXd matrix, Field field) {
  if (field == Field::real) return pybind11::cast(std::move(matrix));
  return pybind11::cast(extract_complex(matrix));
}

}  // namespace schatten::python
