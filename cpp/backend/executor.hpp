// The interface between the solvers and a back end.
//
// A back end implements `Executor` and its kernel groups, and nothing else. A kernel is one virtual
// call for a whole fused pass over tensors, or for a batch of such passes. Its arguments are
// `Tensor` and `StridedView` handles, small Eigen matrices in host memory, and plain structs: no
// templates, callbacks or pointers to tensor entries. Kernels are collective over the processes
// that share a split tensor, and return results for the global tensor.
#pragma once

#include "backend/kernels/mode_kernels.hpp"
#include "backend/kernels/vector_kernels.hpp"
#include "base/task_batch.hpp"

namespace schatten::backend {

// Each solver includes its own group from backend/kernels.
class AdmmKernels;
class SplitKernels;
class SliceKernels;
class NewtonKernels;
class CpKernels;
class TuckerKernels;
class GaussianKernels;
class StationaryKernels;
class PatchKernels;

/// The memory, threads and kernels of one library call. Only the constructing thread calls kernels.
class Executor {
 public:
  Executor() = default;
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  virtual ~Executor() = default;

  /// Returns a tensor with uninitialized entries, which may outlive the executor.
  virtual Tensor allocate_tensor(const PartitionedShape& shape, ScalarType scalar_type) = 0;

  /// Opens a scope of host memory for small matrices. The memory is reused between scopes, so
  /// iterations do not allocate.
  virtual Scratch create_scratch() = 0;

  /// Throws if the caller has cancelled the call. Long loops call it periodically.
  virtual void check_cancellation() = 0;

  /// The number of host threads. Results are bitwise reproducible for a given count.
  virtual int thread_count() const = 0;

  /// Calls `body(task, scratch)` on the host threads for each task in [0, task_count). It is for
  /// work on small matrices: a task reads no tensor and calls no kernel. `cost` is the total in
  /// flops.
  template <class Body>
  void run_host_tasks(Index task_count, double cost, Body body) {
    run_host_batch(TaskBatch(task_count, body), cost);
  }
  virtual void run_host_batch(const TaskBatch& batch, double cost) = 0;

  virtual VectorKernels& vector() = 0;
  virtual ModeKernels& mode() = 0;
  virtual AdmmKernels& admm() = 0;
  virtual SplitKernels& split() = 0;
  virtual SliceKernels& slice() = 0;
  virtual NewtonKernels& newton() = 0;
  virtual CpKernels& cp() = 0;
  virtual TuckerKernels& tucker() = 0;
  virtual GaussianKernels& gaussian() = 0;
  virtual StationaryKernels& stationary() = 0;
  virtual PatchKernels& patches() = 0;
};

}  // namespace schatten::backend

namespace schatten {

using backend::Executor;

}  // namespace schatten
