include(CMakeFindDependencyMacro)
find_dependency(OpenMP COMPONENTS CXX)
find_dependency(LAPACK)
include("${CMAKE_CURRENT_LIST_DIR}/schattenTargets.cmake")
