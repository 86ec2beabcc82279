#include "convex/newton/iterate.hpp"

#include <cmath>

#include "backend/tensor_operations.hpp"
#include "convex/newton/direction.hpp"
#include "convex/newton/options.hpp"

namespace schatten::convex::newton {
namespace {

using backend::OuterSumOperation;
using Rotations = std::vector<HouseholderRotation>;

constexpr IterateOptions kOptions;
constexpr InitializationOptions kInitializationOptions;

/// Sets `out` to `source` with every mode rotated. Without a `source` it rotates `out` in place.
void rotate_tensor(Executor& executor, const Rotations& rotations, RotationDirection direction,
                   const Tensor& out, std::optional<Tensor> source = {}) {
  for (int k = 0; k < std::ssize(rotations); ++k) {
    if (rotations[k].is_identity()) continue;
    rotations[k].rotate_mode(executor, source.value_or(out), k, direction, out);
    source.reset();
  }
  if (source) executor.vector().copy_strided(out, StridedView(*source));
}

/// Returns scale_factor * sum_k R x_k D_k in the data's basis, in `out` unless that is empty.
Tensor sum_components(Executor& executor, const Tensor& residual, const Rotations& rotations,
                      const ModeEigenvalues& eigenvalues, double scale_factor, Tensor out = {}) {
  if (!out) out = executor.allocate_tensor(residual.shape(), residual.scalar_type());
  executor.newton().apply_outer_weights(residual, eigenvalues, OuterSumOperation::multiply, out);
  if (std::ranges::any_of(eigenvalues, [](const auto& values) { return values.any(); })) {
    rotate_tensor(executor, rotations, RotationDirection::into_data_basis, out);
  }
  backend::scale_tensor(executor, out, scale_factor);
  return out;
}

/// Returns the latent norm from the singular `values` of each component, without the
/// `skipped_count` largest of each.
double compute_latent_norm(const std::vector<PenalizedMode>& modes,
                           const std::vector<Eigen::VectorXd>& values, Index skipped_count) {
  Eigen::VectorXd terms(modes.size());
  for (std::size_t i = 0; i < modes.size(); ++i) {
    const Index count = select_max<Index>(values[i].size() - skipped_count, 0);
    terms[i] = modes[i].weight * values[i].tail(count).sum();
  }
  return terms.sum();
}

}  // namespace

Iterate::Iterate(Executor& executor, const DenoisingProblem& problem)
    : executor_(executor),
      problem_(problem),
      rotated_(executor.allocate_tensor(problem.data.shape(), problem.data.scalar_type())),
      rotations_(problem_.get_mode_count()),
      eigenvalues_(problem_.get_mode_count()),
      spectra_(problem_.get_mode_count()) {}

std::optional<Tensor> Iterate::load_data() {
  if (Tensor view = problem_.data.as_tensor(); view && problem_.scale_factor == 1) return view;
  executor_.vector().copy_strided(rotated_, problem_.data, 1 / problem_.scale_factor);
  return std::nullopt;
}

std::vector<linalg::ModeSvd> Iterate::compute_data_spectra() {
  const Tensor data = load_data().value_or(rotated_);
  std::vector<linalg::ModeSvd> spectra(problem_.get_mode_count());
  std::vector<linalg::ModeSvdTask> tasks;
  for (const PenalizedMode& mode : problem_.penalized_modes) {
    const double threshold = problem_.lam * mode.weight;
    const linalg::SvdRequirements requirements{
        .value_threshold = threshold,
        .absolute_error = kInitializationOptions.singular_value_tolerance * threshold,
        .iteration_error = kInfinity};
    tasks.push_back({&data, mode.unfolding, requirements, &spectra[mode.position]});
  }
  linalg::compute_mode_svds(executor_, tasks);
  return spectra;
}

double Iterate::evaluate_point(const Point& point, double stage_lam, double tolerance) {
  constexpr double kQrCostFactor = 50;  // times rows * columns^2; flops, only for scheduling
  double cost = 0;
  for (const Eigenpairs& pairs : point) {
    cost += kQrCostFactor * pairs.basis.size() * pairs.basis.cols();
  }
  executor_.run_host_tasks(problem_.get_mode_count(), cost, [&](Index k, const Scratch& scratch) {
    rotations_[k] = HouseholderRotation(point[k].basis, problem_.field(), scratch);
    eigenvalues_[k] = remove_repeats(point[k].eigenvalues, problem_.field());
  });
  rotate_tensor(executor_, rotations_, RotationDirection::into_eigenbasis, rotated_, load_data());

  pooled_energy_ = {};
  const auto is_shortened_enough = [&](int k) {
    return kOptions.min_pooling_factor * eigenvalues_[k].size() < rotated_.shape()[k];
  };
  if (std::ranges::none_of(make_identity_order(problem_.get_mode_count()), is_shortened_enough))
    workspace_ = {};
  pooled_energy_ = compute_pooled_energy(executor_, rotated_, eigenvalues_);
  fit_ = fit_eigenvalues(executor_, pooled_energy_, problem_.compute_thresholds(stage_lam),
                         tolerance, eigenvalues_);
  return fit_.objective;
}

void Iterate::compute_residual() {
  executor_.newton().apply_outer_weights(rotated_, eigenvalues_, OuterSumOperation::divide,
                                         rotated_);
}

void Iterate::compute_spectra(double stage_lam, Accuracy accuracy) {
  const linalg::SvdMethod method = accuracy == Accuracy::certificate
                                       ? linalg::SvdMethod::double_gram
                                       : linalg::SvdMethod::automatic;
  std::vector<linalg::ModeSvdTask> tasks;
  for (const PenalizedMode& mode : problem_.penalized_modes) {
    // At the optimum, the eigenvectors of D_k are singular vectors of R at the threshold.
    const double threshold = stage_lam * mode.weight;
    const Index count = eigenvalues_[mode.position].size();
    Eigen::MatrixXd basis =
        Eigen::MatrixXd::Identity(mode.unfolding.real_rows(), count * mode.unfolding.part_count());
    Eigen::VectorXd values = Eigen::VectorXd::Constant(count, threshold);
    spectra_[mode.position].set_initial_subspace(make_map(basis), make_map(values));
    const linalg::SvdRequirements requirements{
        .value_threshold = kOptions.spectrum_threshold_fraction * threshold,
        .iteration_error = kInfinity,
        .method = method};
    tasks.push_back({&rotated_, mode.unfolding, requirements, &spectra_[mode.position]});
  }
  linalg::compute_mode_svds(executor_, tasks);
}

bool Iterate::has_certificate_spectra() const {
  return std::ranges::all_of(problem_.penalized_modes, [&](const PenalizedMode& mode) {
    const linalg::SvdMethod method = spectra_[mode.position].method();
    return method != linalg::SvdMethod::truncated &&
           (method != linalg::SvdMethod::gram || rotated_.scalar_type() == ScalarType::float64);
  });
}

double Iterate::compute_threshold_ratio(double stage_lam) const {
  double dual_norm = 0;
  for (const PenalizedMode& mode : problem_.penalized_modes) {
    dual_norm = select_max(dual_norm, spectra_[mode.position].largest_value() / mode.weight);
  }
  return dual_norm / stage_lam;
}

double Iterate::compute_dual_scale() const {
  if (!(fit_.residual_squared_norm > 0)) return 0;
  return select_min(fit_.residual_data_product / fit_.residual_squared_norm,
                    1 / compute_threshold_ratio(problem_.lam));
}

Eigen::VectorXd Iterate::compute_component_values(int position, Accuracy accuracy,
                                                  const Scratch& scratch) const {
  const linalg::ModeSvd& spectrum = spectra_[position];
  const Eigen::VectorXd diagonal = repeat_for_parts(eigenvalues_[position], problem_.field());
  const std::vector<Index> active = find_active_indices(diagonal);
  Eigen::MatrixXd columns = repeat_for_parts(spectrum.values(), problem_.field()).asDiagonal() *
                            spectrum.basis()(active, Eigen::all).transpose() *
                            diagonal(active).asDiagonal();
  // The rows of D_k R are nearly orthogonal, so their norms approximate its singular values.
  Eigen::VectorXd values = columns.colwise().norm();
  std::ranges::sort(values, std::greater<>());
  if (accuracy == Accuracy::certificate) {
    lapack::gesdd(columns.rows(), columns.cols(), columns.data(), values.data(), nullptr, nullptr,
                  scratch);
  }
  return remove_repeats(values, problem_.field());
}

ObjectiveBounds Iterate::compute_bounds(Accuracy accuracy) const {
  constexpr double kSvdCostPerSquaredRank = 1000;  // flops, only for scheduling
  double cost = 0;
  if (accuracy == Accuracy::certificate) {
    for (const auto& values : eigenvalues_) {
      cost += kSvdCostPerSquaredRank * values.size() * values.size();
    }
  }
  const std::vector<PenalizedMode>& modes = problem_.penalized_modes;
  std::vector<Eigen::VectorXd> values(modes.size());
  executor_.run_host_tasks(std::ssize(modes), cost, [&](Index i, const Scratch& scratch) {
    values[i] = compute_component_values(modes[i].position, accuracy, scratch);
  });
  const double lam = problem_.lam, dual_scale = compute_dual_scale();
  const double loss = fit_.residual_squared_norm / (2 * lam);
  return {loss + compute_latent_norm(modes, values, 0),
          dual_scale * (fit_.residual_data_product / lam - dual_scale * loss),
          loss + compute_latent_norm(modes, values, 1)};
}

std::vector<Tangent> Iterate::compute_tangents() const {
  constexpr double kCostPerBasisEntry = 3000;  // flops, only for scheduling
  double cost = 0;
  for (const linalg::ModeSvd& spectrum : spectra_) {
    cost += kCostPerBasisEntry * spectrum.basis().size();
  }
  const std::vector<PenalizedMode>& modes = problem_.penalized_modes;
  std::vector<Tangent> tangents(problem_.get_mode_count());
  executor_.run_host_tasks(std::ssize(modes), cost, [&](Index i, const Scratch& scratch) {
    const int k = modes[i].position;
    tangents[k] = Tangent(rotations_[k], eigenvalues_[k], spectra_[k], fit_.residual_squared_norm,
                          problem_.field(), scratch);
  });
  return tangents;
}

void Iterate::compute_direction(double stage_lam, std::vector<Tangent>& tangents) {
  if (std::ranges::none_of(tangents, &Tangent::rank)) return;
  const std::vector<double> thresholds = problem_.compute_thresholds(stage_lam);
  compute_newton_direction(executor_, {rotated_, eigenvalues_, fit_.hessian, thresholds},
                           std::move(pooled_energy_), tangents, workspace_);
}

void Iterate::export_solution(bool include_certificate, Solution& solution) {
  pooled_energy_ = {};
  const double scale_factor = problem_.scale_factor;
  const ModeOrder positions = invert_order(problem_.order);
  for (int k : std::span(positions).first(problem_.get_mode_count())) {
    solution.ranks.push_back((eigenvalues_[k].array() > 0).count());
  }
  solution.tensor = sum_components(executor_, rotated_, rotations_, eigenvalues_, scale_factor,
                                   std::exchange(workspace_, {}));
  if (include_certificate) {
    solution.dual_point = backend::copy_tensor(
        executor_, StridedView(rotated_), ScalarType::float64, compute_dual_scale() * scale_factor);
    rotate_tensor(executor_, rotations_, RotationDirection::into_data_basis, solution.dual_point);
    solution.dual_blocks.assign(problem_.penalized_modes.size(), solution.dual_point);
  }
  solution.build_component = [residual = rotated_, rotations = rotations_,
                              eigenvalues = eigenvalues_, positions,
                              scale_factor](Executor& executor, int mode) {
    ModeEigenvalues selected(eigenvalues.size());
    selected[positions[mode]] = eigenvalues[positions[mode]];
    return sum_components(executor, residual, rotations, selected, scale_factor);
  };
}

}  // namespace schatten::convex::newton
