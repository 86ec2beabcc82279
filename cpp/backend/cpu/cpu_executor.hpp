// The CPU back end.
#pragma once

#include <functional>
#include <memory>

#include "backend/cpu/parallel_context.hpp"
#include "backend/executor.hpp"

namespace schatten::backend::cpu {

class CpuExecutor final : public Executor {
 public:
  /// `n_threads` and `poll` are as for `ParallelContext`.
  explicit CpuExecutor(int n_threads = 0, std::function<void()> poll = {});
  ~CpuExecutor() override;

  Tensor allocate_tensor(const PartitionedShape& shape, ScalarType scalar_type) override {
    return Tensor(shape, scalar_type);
  }
  Scratch create_scratch() override { return context_.create_scratch(); }
  void check_cancellation() override { context_.check_cancellation(); }
  int thread_count() const override { return context_.thread_count(); }
  void run_host_batch(const TaskBatch& batch, double cost) override {
    context_.run_batch(batch, cost);
  }

  VectorKernels& vector() override;
  ModeKernels& mode() override;
  AdmmKernels& admm() override;
  SplitKernels& split() override;
  SliceKernels& slice() override;
  NewtonKernels& newton() override;
  CpKernels& cp() override;
  TuckerKernels& tucker() override;
  GaussianKernels& gaussian() override;
  StationaryKernels& stationary() override;
  PatchKernels& patches() override;

  ParallelContext& parallel_context() { return context_; }

 private:
  // Opaque, so that a change in one kernel group does not recompile the users of the others.
  struct KernelGroups;

  ParallelContext context_;
  std::unique_ptr<KernelGroups> kernels_;
};

/// Returns the threads of `executor`, for code that runs its own parallel loops over host memory.
/// Throws std::bad_cast unless `executor` is a `CpuExecutor`.
inline ParallelContext& get_parallel_context(Executor& executor) {
  return dynamic_cast<CpuExecutor&>(executor).parallel_context();
}

}  // namespace schatten::backend::cpu
