// Hidden definitions of the Fortran symbols that the core calls, which forward to SciPy's library.
// The wheel therefore ships no BLAS of its own. Every argument is a pointer. This file must not
// include Eigen's declarations of the same names.
#include "runtime/lapack_forwarders.hpp"

#define ARGUMENTS_5(apply) apply(a1), apply(a2), apply(a3), apply(a4), apply(a5)
#define ARGUMENTS_8(apply) ARGUMENTS_5(apply), apply(a6), apply(a7), apply(a8)
#define ARGUMENTS_9(apply) ARGUMENTS_8(apply), apply(a9)
#define ARGUMENTS_10(apply) ARGUMENTS_9(apply), apply(a10)
#define ARGUMENTS_11(apply) ARGUMENTS_10(apply), apply(a11)
#define ARGUMENTS_12(apply) ARGUMENTS_11(apply), apply(a12)
#define ARGUMENTS_13(apply) ARGUMENTS_12(apply), apply(a13)
#define ARGUMENTS_14(apply) ARGUMENTS_13(apply), apply(a14)
#define ARGUMENTS_15(apply) ARGUMENTS_14(apply), apply(a15)

#define FOR_EACH_ROUTINE(apply)                                                                  \
  apply(sgemm, 13) apply(ssyrk, 10) apply(dgemm, 13) apply(dgemv, 11) apply(dsyrk, 10)           \
      apply(dtrsm, 11) apply(dgeqrf, 8) apply(dgeqrt, 9) apply(dgesdd, 14) apply(dorgqr, 9)      \
          apply(dpotrf, 5) apply(dsyevd, 11) apply(dtpqrt, 12) apply(zgeqrf, 8) apply(zgeqrt, 9) \
              apply(zgesdd, 15) apply(zheevd, 13) apply(zungqr, 9)

#define PARAMETER(name) void* name
#define ARGUMENT(name) name
#define DEFINE_FORWARDER(name, count)                         \
  static void (*name##_target)(ARGUMENTS_##count(PARAMETER)); \
  extern "C" void name##_(ARGUMENTS_##count(PARAMETER)) {     \
    name##_target(ARGUMENTS_##count(ARGUMENT));               \
  }
#define LINK_FORWARDER(name, count) \
  name##_target = reinterpret_cast<decltype(name##_target)>(addresses.at(#name));

FOR_EACH_ROUTINE(DEFINE_FORWARDER)

void schatten::python::link_lapack(const std::map<std::string, std::uintptr_t>& addresses) {
  FOR_EACH_ROUTINE(LINK_FORWARDER)
}
