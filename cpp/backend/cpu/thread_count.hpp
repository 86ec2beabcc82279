// Selection of the number of threads for a call.
#pragma once

namespace schatten::backend::cpu {

/// Limits the default thread count of the whole process, for example to a container's CPU quota.
/// A `limit` of 0 removes the limit.
void set_default_thread_limit(int limit);

/// Returns the thread count for n_threads=0: OpenMP's setting, limited by the current CPU affinity
/// and by `set_default_thread_limit`, unless OMP_NUM_THREADS was set when the library was loaded.
/// Returns 1 inside an OpenMP region, and in a forked child, which is usually one of many workers.
int get_default_thread_count();

/// Returns the thread count for a call with `n_threads`, which is 1 inside an OpenMP region.
/// Throws std::invalid_argument if `n_threads` exceeds the supported maximum.
int select_thread_count(int n_threads);

}  // namespace schatten::backend::cpu
