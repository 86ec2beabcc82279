// Resolves the core's BLAS and LAPACK symbols at run time.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace schatten::python {

/// Forwards each BLAS and LAPACK symbol of this module to the routine of the same name, without the
/// trailing underscore, in `addresses`. It must be called before the first computation.
void link_lapack(const std::map<std::string, std::uintptr_t>& addresses);

}  // namespace schatten::python
