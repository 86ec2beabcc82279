# Applies the options that a test must share with the precompiled header.
function(schatten_test_options target)
  schatten_compile_options(${target})
  # Otherwise an object library gets -fPIC and an executable -fPIE, which invalidates the header.
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_include_directories(${target} PRIVATE .)
  target_link_libraries(${target} PRIVATE schatten_internals)
endfunction()

function(schatten_add_test name)
  add_executable(${name} ${ARGN})
  schatten_test_options(${name})
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT OPENBLAS_NUM_THREADS=1)
endfunction()

file(CONFIGURE OUTPUT precompiled_header.cpp CONTENT "")
add_library(precompiled_header OBJECT ${CMAKE_CURRENT_BINARY_DIR}/precompiled_header.cpp)
schatten_test_options(precompiled_header)
target_precompile_headers(precompiled_header PRIVATE
  <Eigen/Core> <algorithm> <chrono> <condition_variable> <functional> <memory> <span> <thread>)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS test_*.cpp)
list(FILTER test_sources EXCLUDE REGEX "/test_thread_pool\\.cpp$")
foreach(source ${test_sources})
  get_filename_component(name ${source} NAME_WE)
  schatten_add_test(${name} ${source})
  target_link_libraries(${name} PRIVATE schatten::schatten)
  target_precompile_headers(${name} REUSE_FROM precompiled_header)
endforeach()
target_link_options(test_allocation PRIVATE -Wl,--wrap=malloc)

# Compiles only the sources that it needs, so that the ThreadSanitizer build takes seconds.
set(thread_pool_sources
  base/aligned_memory.cpp base/arena.cpp base/posix_threads.cpp
  backend/cpu/parallel_context.cpp backend/cpu/thread_count.cpp backend/cpu/thread_pool.cpp)
list(TRANSFORM thread_pool_sources PREPEND ${PROJECT_SOURCE_DIR}/cpp/)
schatten_add_test(test_thread_pool backend/test_thread_pool.cpp ${thread_pool_sources})
