#include "backend/cpu/cpu_executor.hpp"

#include "backend/cpu/admm_kernels.hpp"
#include "backend/cpu/cp_kernels.hpp"
#include "backend/cpu/gaussian_kernels.hpp"
#include "backend/cpu/mode_kernels.hpp"
#include "backend/cpu/newton_kernels.hpp"
#include "backend/cpu/patch_kernels.hpp"
#include "backend/cpu/slice_kernels.hpp"
#include "backend/cpu/split_kernels.hpp"
#include "backend/cpu/stationary_kernels.hpp"
#include "backend/cpu/tucker_kernels.hpp"
#include "backend/cpu/vector_kernels.hpp"

namespace schatten::backend::cpu {

struct CpuExecutor::KernelGroups {
  explicit KernelGroups(ParallelContext& context)
      : vector(context),
        mode(context),
        admm(context),
        split(context),
        slice(context),
        newton(context),
        cp(context),
        tucker(context),
        gaussian(context),
        stationary(context),
        patches(context) {}

  CpuVectorKernels vector;
  CpuModeKernels mode;
  CpuAdmmKernels admm;
  CpuSplitKernels split;
  CpuSliceKernels slice;
  CpuNewtonKernels newton;
  CpuCpKernels cp;
  CpuTuckerKernels tucker;
  CpuGaussianKernels gaussian;
  CpuStationaryKernels stationary;
  CpuPatchKernels patches;
};

CpuExecutor::CpuExecutor(int n_threads, std::function<void()> poll)
    : context_(n_threads, std::move(poll)), kernels_(std::make_unique<KernelGroups>(context_)) {}

CpuExecutor::~CpuExecutor() = default;

VectorKernels& CpuExecutor::vector() { return kernels_->vector; }
ModeKernels& CpuExecutor::mode() { return kernels_->mode; }
AdmmKernels& CpuExecutor::admm() { return kernels_->admm; }
SplitKernels& CpuExecutor::split() { return kernels_->split; }
SliceKernels& CpuExecutor::slice() { return kernels_->slice; }
NewtonKernels& CpuExecutor::newton() { return kernels_->newton; }
CpKernels& CpuExecutor::cp() { return kernels_->cp; }
TuckerKernels& CpuExecutor::tucker() { return kernels_->tucker; }
GaussianKernels& CpuExecutor::gaussian() { return kernels_->gaussian; }
StationaryKernels& CpuExecutor::stationary() { return kernels_->stationary; }
PatchKernels& CpuExecutor::patches() { return kernels_->patches; }

}  // namespace schatten::backend::cpu
