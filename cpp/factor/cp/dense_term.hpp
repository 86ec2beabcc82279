// The CP fit to a dense tensor without missing entries.
//
// The modes form a leading and a trailing group. One pass over the data contracts a whole group,
// and all modes of the other group share its result. So a sweep reads the data twice, whatever the
// number of modes.
#pragma once

#include "backend/kernels/cp_kernels.hpp"
#include "factor/cp/term.hpp"

namespace schatten::factor::cp {

class DenseTerm : public TensorFitTerm {
 public:
  DenseTerm(const FactorData& data, const std::vector<int>& factor_indices, double weight,
            double scale);

  const Eigen::MatrixXd& compute_mttkrp(Executor& executor, const Factors& factors,
                                        int mode) override;
  double compute_squared_error(Executor& executor, const Factors& factors) override;

 private:
  template <class Value>
  struct CachedResult {
    Value value;
    Index version = -1;
  };

  /// Returns the factor of each mode as the kernels take them, conjugated from `first_conjugated`
  /// on.
  std::vector<const Eigen::MatrixXd*> get_factor_list(const Factors& factors,
                                                      int first_conjugated = 0);
  /// Returns the number of local entries in the tensor of `modes` alone.
  Index count_local_entries(backend::ModeGroup modes) const;
  /// Returns the data contracted in all modes except `kept_modes`, from the cache if possible.
  const Tensor& compute_partial_result(Executor& executor, const Factors& factors,
                                       backend::ModeGroup kept_modes);

  Shape local_shape_;
  int axis_count_;               // the modes, and the mode of the complex parts
  Eigen::MatrixXd part_factor_;  // of the latter
  int leading_mode_count_ = 1;
  CachedResult<Tensor> leading_partial_, trailing_partial_;  // named after the group that they keep
  std::vector<CachedResult<Eigen::MatrixXd>> mttkrps_;       // one per mode
};

}  // namespace schatten::factor::cp
