// exp and log without branches or calls, so that loops over them vectorize. The C library's
// functions vectorize only under fast-math. Both are accurate to a few roundoffs.
#pragma once

#include <bit>
#include <numbers>

#include "base/simd.hpp"

namespace schatten {

template <class T>
struct FloatTraits {
  static constexpr bool kIsFloat32 = std::is_same_v<T, float>;
  using Bits = std::conditional_t<kIsFloat32, std::uint32_t, std::uint64_t>;
  static constexpr int kMantissaBitCount = std::numeric_limits<T>::digits - 1;
  static constexpr Bits kExponentBias = std::numeric_limits<T>::max_exponent - 1;
  /// Adding this leaves a number's nearest integer in the low bits.
  static constexpr T kRoundingShift = T(3 * (Bits{1} << (kMantissaBitCount - 1)));
  /// log(2) as a sum of two parts. The first has so few bits that its multiples are exact.
  static constexpr T kLog2High = T(0.693359375), kLog2Low = T(-2.1219444005469058277e-4);
};

/// Returns 1 + x/First (1 + x/(First + 1) (... (1 + x/Last))).
template <int First, int Last, class T>
constexpr T evaluate_exp_series(T x) {
  if constexpr (First > Last)
    return 1;
  else
    return 1 + x * T(1.0 / First) * evaluate_exp_series<First + 1, Last>(x);
}

/// Returns 1/First + x/(First + 2) + x^2/(First + 4) + ..., up to the denominator Last.
template <int First, int Last, class T>
constexpr T evaluate_atanh_series(T x) {
  if constexpr (First > Last)
    return 0;
  else
    return T(1.0 / First) + x * evaluate_atanh_series<First + 2, Last>(x);
}

/// Returns exp(x), saturating at the ends of the range of normal numbers.
template <class T>
constexpr T simd_exp(T x) {
  using Traits = FloatTraits<T>;
  constexpr T kMaxArgument = Traits::kIsFloat32 ? 87 : 708;
  x = clip(x, -kMaxArgument, kMaxArgument);
  const T shifted = x * std::numbers::log2e_v<T> + Traits::kRoundingShift;
  const T exponent = shifted - Traits::kRoundingShift;
  const T remainder = x - exponent * Traits::kLog2High - exponent * Traits::kLog2Low;
  const auto power = (std::bit_cast<typename Traits::Bits>(shifted) + Traits::kExponentBias)
                     << Traits::kMantissaBitCount;
  return std::bit_cast<T>(power) * evaluate_exp_series<1, (Traits::kIsFloat32 ? 7 : 13)>(remainder);
}

/// Returns log(x) for finite x. An x below the smallest normal number is replaced by that number.
template <class T>
constexpr T simd_log(T x) {
  using Traits = FloatTraits<T>;
  using Bits = typename Traits::Bits;
  // x = 2^exponent * mantissa, with the mantissa in [sqrt(1/2), sqrt(2)).
  constexpr Bits kMinMantissaBits = std::bit_cast<Bits>(std::numbers::sqrt2_v<T> / 2);
  const Bits bits = std::bit_cast<Bits>(select_max(x, std::numeric_limits<T>::min())) +
                    (std::bit_cast<Bits>(T(1)) - kMinMantissaBits);
  const T exponent = std::bit_cast<T>(std::bit_cast<Bits>(Traits::kRoundingShift) +
                                      (bits >> Traits::kMantissaBitCount)) -
                     (Traits::kRoundingShift + Traits::kExponentBias);
  const T mantissa =
      std::bit_cast<T>((bits & ((Bits{1} << Traits::kMantissaBitCount) - 1)) + kMinMantissaBits);
  const T ratio = (mantissa - 1) / (mantissa + 1);
  return exponent * std::numbers::ln2_v<T> +
         2 * ratio * evaluate_atanh_series<1, (Traits::kIsFloat32 ? 9 : 21)>(ratio * ratio);
}

}  // namespace schatten
