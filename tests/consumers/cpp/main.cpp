// Imputes one missing entry in a tensor of rank one, and fits a CP model to the tensor.
#include <cmath>
#include <cstdio>
#include <schatten/schatten.hpp>

int main() {
  std::vector<double> data, imputed(6 * 5 * 4);
  for (int i = 0; i < 6 * 5 * 4; ++i) data.push_back((1 + i / 20) * (1 + i / 4 % 5) * (1 + i % 4));
  const double expected = data[25];
  data[25] = NAN;

  const auto report =
      schatten::solve<double>({data.data(), {6, 5, 4}}, 0, {imputed.data(), {6, 5, 4}});
  std::printf("imputed %.3f, expected %g, duality gap %.1e\n", imputed[25], expected, report.gap);
  if (!report.converged || std::abs(imputed[25] - expected) > 0.1) return 1;

  double weight, a[6], b[5], c[4];
  schatten::cp<double>({data.data(), {6, 5, 4}}, &weight, {{a, {6, 1}}, {b, {5, 1}}, {c, {4, 1}}});
  return std::abs(weight * a[1] * b[1] * c[1] - expected) < 1e-6 ? 0 : 1;
}
