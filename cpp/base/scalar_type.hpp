// Index and scalar types.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>

namespace schatten {

using Index = std::ptrdiff_t;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }

enum class ScalarType { float32, float64 };

template <class T>
inline constexpr ScalarType kScalarTypeOf =
    std::is_same_v<std::remove_const_t<T>, float> ? ScalarType::float32 : ScalarType::float64;

constexpr Index get_scalar_size(ScalarType scalar_type) {
  return scalar_type == ScalarType::float32 ? 4 : 8;
}

/// Returns the largest relative error of one rounding.
constexpr double get_unit_roundoff(ScalarType scalar_type) {
  return scalar_type == ScalarType::float32 ? 0x1p-24 : 0x1p-53;
}

/// Whether entries are real or complex. A complex entry is two adjacent scalars: its parts.
enum class Field { real, complex };

constexpr Index get_part_count(Field field) { return field == Field::complex ? 2 : 1; }

/// Calls `body(T{})`, where T is the scalar type of `scalar_type`.
template <class Body>
decltype(auto) dispatch_scalar_type(ScalarType scalar_type, Body&& body) {
  if (scalar_type == ScalarType::float32) return body(float{});
  return body(double{});
}

}  // namespace schatten
