// The last two solutions of a solver that keeps its state, from which it starts the next solve.
#pragma once

#include "convex/admm/state.hpp"
#include "convex/problem/data_fit.hpp"

namespace schatten::convex::admm {

class WarmStartHistory {
 public:
  bool empty() const { return newest_.duals.empty(); }
  /// Returns whether the newest solution is for the current data and a positive lam.
  bool has_same_data() const { return newest_.lam > 0; }
  /// Returns whether both solutions are for the current data, with decreasing lam.
  bool is_path() const { return has_same_data() && previous_.lam > newest_.lam; }
  /// Marks the solutions as belonging to other data.
  void invalidate_path() { newest_.lam = 0; }

  /// Copies a solution's components and the dual of each state. If the data fit has its own states,
  /// `components` has the variable of each state instead.
  void add_solution(Executor& executor, const DataFit& data_fit, std::span<const Tensor> components,
                    std::span<const Tensor> duals);

  /// Sets the states for `data_fit`, and converts the step sizes to its units. On a path it
  /// extrapolates linearly from the last two solutions.
  void predict_state(Executor& executor, const Penalty& penalty, const DataFit& data_fit,
                     AdmmState& state) const;

 private:
  struct PathPoint {
    std::vector<Tensor> components, duals;
    double lam = 0;  // in the caller's units; 0 if the point is not on the current path
    double scale_factor = 1;
  };

  PathPoint newest_, previous_;
};

}  // namespace schatten::convex::admm
