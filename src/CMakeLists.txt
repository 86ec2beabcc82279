enable_language(C)
find_package(pybind11 CONFIG REQUIRED)

file(GLOB_RECURSE binding_sources CONFIGURE_DEPENDS *.cpp)
pybind11_add_module(_core NO_EXTRAS ${binding_sources})
schatten_compile_options(_core)
target_include_directories(_core PRIVATE .)
target_link_libraries(_core PRIVATE schatten schatten_internals)

# Builds schatten.<name> from <directory>/<name>.pyx. Further arguments are its dependencies.
function(add_cython_module directory name)
  add_custom_command(
    OUTPUT ${name}.c DEPENDS ${directory}/${name}.pyx ${ARGN} VERBATIM
    COMMAND Python::Interpreter -m cython -3 --module-name schatten.${name}
            -I "${PROJECT_SOURCE_DIR}/python"
            "${CMAKE_CURRENT_SOURCE_DIR}/${directory}/${name}.pyx" -o ${name}.c)
  python_add_library(${name} MODULE WITH_SOABI ${name}.c)
  target_include_directories(${name} PRIVATE ${directory})
  target_compile_features(${name} PRIVATE c_std_11)
endfunction()
add_cython_module(runtime _scipy_lapack)
add_cython_module(c_api cython_api "${PROJECT_SOURCE_DIR}/python/schatten/cython_api.pxd")

install(TARGETS _core _scipy_lapack cython_api DESTINATION schatten)
