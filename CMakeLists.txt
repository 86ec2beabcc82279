cmake_minimum_required(VERSION 3.21...4.2)
project(schatten VERSION 0.1.0 LANGUAGES CXX)

option(SCHATTEN_TESTS "Build the C++ tests" OFF)
option(SCHATTEN_WERROR "Treat compiler warnings as errors" OFF)
option(SCHATTEN_INSTALL "Install the C++ library and its header" ${PROJECT_IS_TOP_LEVEL})

# SKBUILD is also set when another package's wheel takes this one in with add_subdirectory.
if(SKBUILD AND PROJECT_IS_TOP_LEVEL)
  set(building_wheel ON)
else()
  set(building_wheel OFF)
endif()
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(OpenMP REQUIRED COMPONENTS CXX)
if(building_wheel)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.metadata as m; print(m.distribution('cmeel-eigen').locate_file('cmeel.prefix'))"
    OUTPUT_VARIABLE eigen_prefix OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
find_package(Eigen3 REQUIRED NO_MODULE HINTS "${eigen_prefix}")

# Flags for all of the project's own C++.
function(schatten_compile_options target)
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden CXX_EXTENSIONS OFF
    COMPILE_WARNING_AS_ERROR ${SCHATTEN_WERROR})
  if(MSVC)
    target_compile_options(${target} PRIVATE /openmp:experimental)
  else()
    # These let selections and square roots vectorise. Unlike fast-math, they keep IEEE values.
    target_compile_options(${target} PRIVATE -fno-math-errno -fno-trapping-math -ffp-contract=fast
                           -Wall -Wextra -Wno-missing-field-initializers)
  endif()
endfunction()

# The core's own headers, for the library, its bindings and its tests. Other packages see none.
add_library(schatten_internals INTERFACE)
target_include_directories(schatten_internals INTERFACE cpp)
target_compile_definitions(schatten_internals INTERFACE EIGEN_USE_BLAS EIGEN_DONT_PARALLELIZE)
target_compile_features(schatten_internals INTERFACE cxx_std_20)
target_link_libraries(schatten_internals INTERFACE Eigen3::Eigen OpenMP::OpenMP_CXX)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS cpp/*.cpp)
add_library(schatten STATIC ${core_sources})
add_library(schatten::schatten ALIAS schatten)
schatten_compile_options(schatten)
target_compile_features(schatten PUBLIC cxx_std_17)
target_include_directories(schatten PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/cpp/include>)
target_link_libraries(schatten PRIVATE $<BUILD_INTERFACE:schatten_internals> OpenMP::OpenMP_CXX)
target_precompile_headers(schatten PRIVATE <Eigen/Core> <algorithm> <chrono> <functional> <memory>)
set_source_files_properties(cpp/base/matrix/lapack.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

if(building_wheel)
  add_subdirectory(src)
else()
  find_package(LAPACK REQUIRED)
  target_link_libraries(schatten PUBLIC LAPACK::LAPACK)
  if(SCHATTEN_INSTALL)
    include(cmake/install.cmake)
  endif()
endif()

if(SCHATTEN_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
