// The initial state and step sizes of ADMM.
#pragma once

#include "convex/admm/state.hpp"
#include "convex/problem/data_fit.hpp"
#include "linalg/mode_svd.hpp"

namespace schatten::convex::admm {

/// Sets the states to the data, with the mean imputed at missing entries, and chooses the step
/// sizes. Returns whether it stored the SVDs of the states in `spectra`.
bool initialize_from_data(Executor& executor, const Penalty& penalty, const DataFit& data_fit,
                          AdmmState& state, std::span<linalg::ModeSvd> spectra);

/// Sets the states from a caller's point. The step sizes of `state` are kept, unless `start` has
/// one for each state.
void initialize_from_point(Executor& executor, const Penalty& penalty, const DataFit& data_fit,
                           const InitialPoint& start, AdmmState& state);

/// Returns whether the problem is unweighted denoising with an overlapped norm.
bool is_overlapped_denoising(const Penalty& penalty, const DataFit& data_fit);

/// Returns the threshold for overlapped denoising at which the first estimate is the average of the
/// single-mode solutions. That estimate is exact for a matrix or a tensor of rank one.
double compute_denoising_threshold(const Penalty& penalty, const DataFit& data_fit);

}  // namespace schatten::convex::admm
