// Innermost loops, compiled for several instruction sets and selected at run time.
//
// Capture by value in the bodies: a captured reference might alias the arrays, and the compiler
// would then reload it for every element.
#pragma once

#include "base/scalar_type.hpp"

namespace schatten {

#if defined(__x86_64__) && defined(__GNUC__)
namespace isa {

enum class InstructionSet { baseline, avx2, avx512 };

inline const InstructionSet kInstructionSet = [] {
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw")) {
    return InstructionSet::avx512;
  }
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? InstructionSet::avx2
                                                                         : InstructionSet::baseline;
}();

template <class Body>
[[gnu::flatten, gnu::target("avx512f,avx512vl,avx512dq,avx512bw,fma")]] auto run_avx512(
    const Body& body) {
  return body();
}

template <class Body>
[[gnu::flatten, gnu::target("avx2,fma")]] auto run_avx2(const Body& body) {
  return body();
}

}  // namespace isa

/// Runs `body()`, and all that it inlines, with the widest vectors that the processor supports.
template <class Body>
auto run_vectorized(const Body& body) {
  if (isa::kInstructionSet == isa::InstructionSet::avx512) return isa::run_avx512(body);
  if (isa::kInstructionSet == isa::InstructionSet::avx2) return isa::run_avx2(body);
  return body();
}
#else
template <class Body>
auto run_vectorized(const Body& body) {
  return body();
}
#endif

/// Calls `body(i)` for i in [0, count). The calls must be independent.
template <class Body>
void for_each_index(Index count, const Body& body) {
  run_vectorized([&body, count] {
    const Body local = body;  // in registers, which no store can alias
    const Index n = count;
#pragma omp simd
    for (Index i = 0; i < n; ++i) local(i);
  });
}

/// Returns the sum of `term(i)` for i in [0, count), accumulated in the type of the term.
template <class Term>
double sum_terms(Index count, const Term& term) {
  return run_vectorized([&term, count] {
    const Term local = term;
    const Index n = count;
    decltype(term(0)) total = 0;
#pragma omp simd reduction(+ : total)
    for (Index i = 0; i < n; ++i) total += local(i);
    return total;
  });
}

/// Returns the maximum of `term(i)` for i in [0, count). No term may be NaN.
template <class Term>
double find_max_term(Index count, const Term& term) {
  return run_vectorized([&term, count] {
    const Term local = term;
    const Index n = count;
    double max_value = -kInfinity;
#pragma omp simd reduction(max : max_value)
    for (Index i = 0; i < n; ++i) {
      const double value = local(i);
      max_value = value > max_value ? value : max_value;
    }
    return max_value;
  });
}

/// Comparisons by value, which vectorize where std::min and std::max (by reference) may not.
template <class T>
constexpr T select_min(T a, T b) {
  return a < b ? a : b;
}

template <class T>
constexpr T select_max(T a, T b) {
  return a > b ? a : b;
}

template <class T>
constexpr T clip(T x, T lower, T upper) {
  return select_min(select_max(x, lower), upper);
}

/// Sets to[i] = scale * from[i] for i in [0, count), multiplying in float64.
template <class From, class To>
void convert_values(const From* from, Index count, To* to, double scale = 1) {
  if (scale == 1) {
    for_each_index(count, [=](Index i) { to[i] = static_cast<To>(from[i]); });
  } else {
    for_each_index(count, [=](Index i) { to[i] = static_cast<To>(scale * from[i]); });
  }
}

}  // namespace schatten
