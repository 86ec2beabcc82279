// The factors of a CP model, and the terms of an objective that is quadratic in each factor.
//
// A complex factor has the parts of each entry in adjacent rows, so `rank` in a shape is twice the
// number of components. Gram matrices and Hessians are then real embeddings, and the solvers for
// the rows are those of the real case.
#pragma once

#include <memory>

#include "base/matrix/dense_matrix.hpp"
#include "factor/data.hpp"

namespace schatten::factor::cp {

struct Factor {
  Eigen::MatrixXd rows;        // shape (rank, length): column i is row i of the factor
  Eigen::VectorXd ridge = {};  // adds ridge[i] |row i|^2 / 2 to the objective
  bool nonnegative = false, fixed = false;
  Field field = Field::real;
  Eigen::MatrixXd gram = {};             // A^H A for the factor A: shape (rank, rank)
  Eigen::MatrixXd conjugated_rows = {};  // empty for a real factor
  Index version = 0;                     // the terms use it as the key of their cached results

  /// Updates `gram` and invalidates cached results. Call it after every change of `rows`.
  void mark_modified();
  const Eigen::MatrixXd& get_conjugate() const {
    return field == Field::real ? rows : conjugated_rows;
  }
};

/// Multiplies `a` entrywise by `b`, which has the same shape, with complex entries in adjacent
/// rows.
void multiply_entrywise(MatrixMap a, const Eigen::MatrixXd& b, Field field);

using Factors = std::vector<Factor>;

/// Damps an update for data with missing entries, by a quadratic penalty on all entries of the
/// model.
struct ProximalDamping {
  /// The total weight of the penalty, relative to that of the observed entries.
  double weight = 0;
  /// Whether the penalty is centred on the mean of the data, instead of the current model.
  bool centre_on_mean = false;
};

/// The normal equations of one factor. Row i solves
///
///     (shared_hessian + diagonal[i] I + H_i) u = right_hand_side[:, i] + b_i,
///
/// where H_i and b_i come from `Term::accumulate_row_equations`.
struct NormalEquations {
  Eigen::MatrixXd shared_hessian;   // shape (rank, rank)
  Eigen::MatrixXd right_hand_side;  // shape (rank, length)
  Eigen::VectorXd diagonal;         // shape (length,)
};

/// One term of the objective: weight / 2 times a squared error, or a deviance.
class Term {
 public:
  /// Mode k of the term uses `factors[factor_indices[k]]`. The indices must be distinct.
  Term(std::vector<int> factor_indices, double weight)
      : factor_indices_(std::move(factor_indices)), weight_(weight) {}
  virtual ~Term() = default;

  const std::vector<int>& factor_indices() const { return factor_indices_; }
  double weight() const { return weight_; }

  virtual double compute_squared_error(Executor& executor, const Factors& factors) = 0;
  /// Returns the squared error of all-zero factors, or the deviance of the best constant.
  virtual double get_squared_norm() const { return 0; }

  /// Adds this term to the `equations` of the factor of `mode`, except for the part that
  /// `accumulate_row_equations` adds afterwards.
  virtual void accumulate_equations(Executor& executor, const Factors& factors, int mode,
                                    ProximalDamping damping, NormalEquations& equations) = 0;

  /// Returns the flops of `accumulate_row_equations` for all rows, or 0 if it adds nothing.
  virtual double estimate_row_equations_cost() const { return 0; }
  /// Adds the part of the equations that is specific to `row`. Thread-safe.
  virtual void accumulate_row_equations(Executor&, int /*mode*/, Index /*row*/,
                                        MatrixMap /*hessian*/, VectorMap /*right_hand_side*/,
                                        Scratch) const {}

  /// A term that is not quadratic adds the equations of a Newton step, and then moves their
  /// `solution` toward the current value of `row` until the term plus ridge / 2 |solution|^2 is no
  /// higher than there. It must be the only term. Thread-safe.
  virtual void search_row_step(Executor&, int /*mode*/, Index /*row*/, double /*ridge*/,
                               VectorMap /*solution*/, Scratch) const {}

 protected:
  const Factor& get_factor(const Factors& factors, int mode) const {
    return factors[factor_indices_[mode]];
  }

 private:
  std::vector<int> factor_indices_;
  double weight_;
};

/// The term weight / 2 |scale * data - model|^2 over the observed entries, with their weights. Its
/// modes are in the data's storage order.
class TensorFitTerm : public Term {
 public:
  /// `factor_indices` is in the caller's mode order. `data` must outlive the term.
  TensorFitTerm(const FactorData& data, const std::vector<int>& factor_indices, double weight,
                double scale)
      : Term(permute_modes(factor_indices, data.order), weight), data_(data), scale_(scale) {}

  /// Returns the unfolding of the data along `mode` times the Khatri-Rao product of the other
  /// conjugated factors, transposed: shape (rank, length). Missing entries count as 0; `scale` is
  /// not applied.
  virtual const Eigen::MatrixXd& compute_mttkrp(Executor& executor, const Factors& factors,
                                                int mode) = 0;

  double get_squared_norm() const override { return scale_ * scale_ * data_.squared_norm; }
  void accumulate_equations(Executor& executor, const Factors& factors, int mode,
                            ProximalDamping damping, NormalEquations& equations) override;

 protected:
  int order() const { return static_cast<int>(factor_indices().size()); }

  /// Returns |data|^2 - 2 <data, model> + |model|^2 from the MTTKRP of `mode`. Requires data
  /// without missing entries.
  double compute_expanded_error(Executor& executor, const Factors& factors, int mode);

  /// Returns a cache key that increases with each change of a factor outside modes [first, last).
  Index get_version_excluding(const Factors& factors, int first, int last) const;
  /// Returns the cache key of the MTTKRP of `mode`.
  Index get_mttkrp_version(const Factors& factors, int mode) const {
    return get_version_excluding(factors, mode, mode + 1);
  }

  /// Returns the elementwise product of the Gram matrices of all modes except `mode`.
  Eigen::MatrixXd multiply_other_grams(const Factors& factors, int mode) const;

  const FactorData& data_;
  const double scale_;
};

/// Returns the implementation of `TensorFitTerm` for the storage format of `data`.
std::unique_ptr<TensorFitTerm> make_tensor_fit_term(Executor& executor, FactorData& data,
                                                    const std::vector<int>& factor_indices,
                                                    double weight = 1, double scale = 1);

}  // namespace schatten::factor::cp
