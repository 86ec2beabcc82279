// The interface for other C++ packages. It needs only the standard library.
//
// Invalid arguments throw std::invalid_argument before anything is written. If the threads cannot
// be started, a call throws std::system_error. Calls keep no state, and may run on several threads
// at once. T is float or double, or std::complex of either where a function says so.
#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <type_traits>
#include <vector>

namespace schatten {

/// A caller's array. `strides` count elements and may be negative; empty means C order.
template <class T>
struct View {
  T* data = nullptr;
  std::vector<std::ptrdiff_t> shape = {};
  std::vector<std::ptrdiff_t> strides = {};
};

/// The arguments of the same names in Python's `solve`, `Overlapped` and `Latent`.
struct SolveOptions {
  std::string norm = "overlapped";  // or "latent"
  double p = 1, q = 1;
  std::vector<double> weights = {};  // one for each mode; empty means all 1
  std::string loss = "squared";      // or "absolute", "huber", "logistic", "poisson"
  double delta = 1;                  // of the Huber loss
  double lower = -std::numeric_limits<double>::infinity();
  double upper = std::numeric_limits<double>::infinity();
  double tol = 1e-4;
  std::ptrdiff_t max_iter = 5000;
  /// 1 leaves all parallelism to BLAS. 0 selects OpenMP's setting, limited by the CPU affinity
  /// unless OMP_NUM_THREADS is set. With any value but 1, limit BLAS to one thread or call
  /// `control_blas_threads` first, because nested thread pools are very slow.
  int n_threads = 1;
  /// Called a few times a second on the calling thread. It may throw to stop the solve.
  std::function<void()> poll = {};
  double alpha = std::numeric_limits<double>::infinity();  // requires the latent norm and lam > 0
  /// Weights with the shape of the data, or null for all 1. A stride of 0 broadcasts them along a
  /// mode, and a weight of 0 marks a missing entry.
  View<const double> entry_weights = {};
  /// Uses the entries of `out` as the initial point, such as the solution at a nearby lam. They
  /// must be finite.
  bool warm_start = false;
};

struct SolveReport {
  double objective, gap;
  bool converged;
  std::ptrdiff_t n_iter;
  std::vector<std::ptrdiff_t> ranks;
};

/// Writes the minimiser of loss(W) + lam * norm(W) to `out`, which may overlap `data`. NaN marks a
/// missing entry. With lam = 0 the result has the minimum norm that fits the observed entries. T
/// may be complex, unless there are bounds or the loss is "logistic" or "poisson".
template <class T>
SolveReport solve(const View<const T>& data, double lam, const View<T>& out,
                  const SolveOptions& options = {});

/// A linear map from the entries of a tensor, in C order, to a vector.
template <class T>
struct LinearOperator {
  /// The type of the vectors that the functions receive, whatever the precision of T is.
  using Scalar = std::conditional_t<std::is_floating_point_v<T>, double, std::complex<double>>;

  /// One row for each entry of the vector. It is copied unless it is in C order.
  View<const T> matrix = {};
  /// If `matrix.data` is null, these set `out` to the map, and to its conjugate transpose, at `x`.
  /// They are called on the calling thread, and may throw.
  std::function<void(const Scalar* x, Scalar* out)> apply = {}, apply_adjoint = {};
};

/// Writes the minimiser of loss(linear_operator(W)) + lam * norm(W) to `out`, for lam > 0. `data`
/// and the entry weights have one mode. The bounds apply to W.
template <class T>
SolveReport solve(const View<const T>& data, const LinearOperator<T>& linear_operator, double lam,
                  const View<T>& out, const SolveOptions& options = {});

/// Replaces each singular value s of a mode's unfolding by max(s - threshold, 0), and returns the
/// rank of the result. `out` may overlap `x`. T may be complex.
template <class T>
std::ptrdiff_t svt(const View<const T>& x, double threshold, int mode, const View<T>& out,
                   int n_threads = 1);

/// The arguments of the same names in Python's `cp`. `n_threads` and `poll` are as for `solve`.
struct CpOptions {
  double ridge = 0;
  bool nonnegative = false;  // constrains all modes; requires real data
  std::uint64_t seed = 0;    // of the initial columns that exceed the length of a mode
  double tol = 1e-7;
  std::ptrdiff_t max_iter = 2000;
  int n_threads = 1;
  std::function<void()> poll = {};
};

/// The arguments of the same names in Python's `tucker`. `n_threads` and `poll` are as for `solve`.
struct TuckerOptions {
  double tol = 1e-5;
  std::ptrdiff_t max_iter = 1000;  // 0 returns the sequentially truncated HOSVD
  int n_threads = 1;
  std::function<void()> poll = {};
};

struct FitReport {
  double relative_error;  // |data - model| / |data| over the observed entries
  bool converged;
  std::ptrdiff_t n_iter;
};

/// Fits sum_r weights[r] * outer(factors[0][:, r], factors[1][:, r], ...) by alternating least
/// squares, from the leading singular vectors. NaN marks a missing entry, and T may be complex.
///
/// `factors[k]` has shape (data.shape[k], rank), and receives columns of norm 1, or 0 for a weight
/// of 0. `weights` points to `rank` numbers, which receive the weights in descending order.
template <class T>
FitReport cp(const View<const T>& data, double* weights, const std::vector<View<T>>& factors,
             const CpOptions& options = {});

/// Fits the product of `core` with `factors[k]` in each mode k by higher-order orthogonal
/// iteration. NaN marks a missing entry, and T may be complex.
///
/// The ranks are `core.shape`. `factors[k]` has shape (data.shape[k], core.shape[k]), and receives
/// orthonormal columns.
template <class T>
FitReport tucker(const View<const T>& data, const View<T>& core,
                 const std::vector<View<T>>& factors, const TuckerOptions& options = {});

/// Lets calls with `n_threads` other than 1 limit BLAS to one thread while they run. Call it once,
/// before any other function, with for example openblas_get_num_threads and
/// openblas_set_num_threads.
void control_blas_threads(int (*get)(), void (*set)(int));

}  // namespace schatten
