#pragma once

// Written by kernels/common/cpu/fit.py.

#include "kernels/common/portable/base.cuh"

namespace skud::simd {

using portable::F32;
using portable::F64;

// Each polynomial's constant term comes first.
template <typename Real>
struct Coefficients;

template <>
struct Coefficients<F32> {
  // exp(r) = 1 + r + r^2 P(r), within 0.03 epsilon.
  static constexpr F32 kExp[] = {4.99999940e-01F, 1.66665196e-01F, 4.16683592e-02F, 8.36884324e-03F,
                                 1.38164521e-03F};
  // 2 atanh(s) = 2 s + s^3 P(s^2), within 0.01 epsilon.
  static constexpr F32 kLog[] = {6.66667759e-01F, 3.99774432e-01F, 2.98745960e-01F};
  // sin(r) = r + r^3 P(r^2), within 0.03 epsilon.
  static constexpr F32 kSin[] = {-1.66666538e-01F, 8.33211839e-03F, -1.95090630e-04F};
  // cos(r) = 1 + r^2 P(r^2), within 0.00 epsilon.
  static constexpr F32 kCos[] = {-5.00000000e-01F, 4.16666195e-02F, -1.38866541e-03F,
                                 2.43799968e-05F};
  // Up to 1, erf(x) = x + x P(x^2), within 0.01 epsilon.
  static constexpr F32 kSmallErf[] = {1.28379166e-01F,  -3.76126260e-01F, 1.12836003e-01F,
                                      -2.68544443e-02F, 5.18953567e-03F,  -8.02084280e-04F,
                                      7.88912366e-05F};
  // From 1 on, erfc(1 + t) = exp(P(t)), within 0.02 epsilon.
  static constexpr F32 kLargeErf[] = {-1.84960556e+00F, -2.63896608e+00F, -8.43127310e-01F,
                                      -4.14596796e-02F, 9.81261767e-03F,  -1.76205870e-03F,
                                      1.67112797e-04F};
  // From 0 to 1, 2^r = 1 + r P(r), within 0.96 epsilon.
  static constexpr F32 kExp2[] = {6.93149447e-01F, 2.40180999e-01F, 5.57522886e-02F,
                                  9.07198060e-03F, 1.84506795e-03F};
  // The normal distribution's tail past x is 2^(x P(x) - 1), within 0.30 epsilon.
  static constexpr F32 kTail[] = {
      -1.15110826e+00F, -4.59174335e-01F, -5.26173227e-02F, 7.25563616e-03F, -2.87915551e-04F,
      -1.27902415e-04F, 3.04490441e-05F,  -3.09964230e-06F, 1.54090856e-07F, -3.02405279e-09F};
  // The first has room for any exponent.
  static constexpr F32 kLn2[] = {6.93115234e-01F, 3.19461833e-05F};
  // For a fused multiply-add.
  static constexpr F32 kHalfPi[] = {1.57079637e+00F, -4.37113883e-08F, -1.71512451e-15F};
  // For a product that rounds.
  static constexpr F32 kShortHalfPi[] = {1.57031250e+00F, 4.83751297e-04F, 7.54953362e-08F,
                                         2.56328292e-12F, 6.12323426e-17F};
};

template <>
struct Coefficients<F64> {
  // exp(r) = 1 + r + r^2 P(r), within 0.00 epsilon.
  static constexpr F64 kExp[] = {
      5.0000000000000000e-01, 1.6666666666666682e-01, 4.1666666666666116e-02,
      8.3333333333170476e-03, 1.3888888889109362e-03, 1.9841269896528536e-04,
      2.4801586934639466e-05, 2.7557234589562565e-06, 2.7557576450178065e-07,
      2.5112165767195248e-08, 2.0828167686788395e-09};
  // 2 atanh(s) = 2 s + s^3 P(s^2), within 0.01 epsilon.
  static constexpr F64 kLog[] = {6.6666666666667351e-01, 3.9999999999407010e-01,
                                 2.8571428744257416e-01, 2.2222198365623089e-01,
                                 1.8183575879831909e-01, 1.5313736361844638e-01,
                                 1.4799270880230361e-01};
  // sin(r) = r + r^3 P(r^2), within 0.02 epsilon.
  static constexpr F64 kSin[] = {-1.6666666666666627e-01, 8.3333333333209560e-03,
                                 -1.9841269828599600e-04, 2.7557313260308905e-06,
                                 -2.5050688824181583e-08, 1.5892691484581441e-10};
  // cos(r) = 1 + r^2 P(r^2), within 0.00 epsilon.
  static constexpr F64 kCos[] = {-5.0000000000000000e-01, 4.1666666666666456e-02,
                                 -1.3888888888860551e-03, 2.4801587283248964e-05,
                                 -2.7557312876602885e-07, 2.0875549252215237e-09,
                                 -1.1351557342929311e-11};
  // Up to 1, erf(x) = x + x P(x^2), within 0.03 epsilon.
  static constexpr F64 kSmallErf[] = {
      1.2837916709551256e-01,  -3.7612638903183548e-01, 1.1283791670945252e-01,
      -2.6866170643276031e-02, 5.2239776074222578e-03,  -8.5483259896521004e-04,
      1.2055295319493393e-04,  -1.4924744649528554e-05, 1.6447517564194190e-06,
      -1.6209175410739526e-07, 1.3722975465986608e-08,  -7.8011895726149834e-10};
  // From 1 on, erfc(1 + t) = exp(P(t)), within 0.03 epsilon.
  static constexpr F64 kLargeErf[] = {
      -1.8496055099332482e+00, -2.6389675142347748e+00, -8.4310725635947881e-01,
      -4.1561098023644431e-02, 1.0033825163194711e-02,  -1.9779011114848528e-03,
      2.3731599575454741e-04,  2.6297579906420843e-05,  -2.7201485393515111e-05,
      9.6749992899136012e-06,  -2.1357433875934492e-06, 2.0773483430785294e-07,
      5.6374050829949386e-08,  -3.2731828901064143e-08, 8.3333530209548086e-09,
      -1.2846260579725153e-09, 1.1552441687851483e-10,  -4.6771665636929915e-12};
  // The first has room for any exponent.
  static constexpr F64 kLn2[] = {6.9314718056011770e-01, -1.7239444525614835e-13};
  // For a fused multiply-add.
  static constexpr F64 kHalfPi[] = {1.5707963267948966e+00, 6.1232339957367660e-17,
                                    -1.4973849048591698e-33};
  // For a product that rounds.
  static constexpr F64 kShortHalfPi[] = {1.5707963267341256e+00, 6.0771005063039660e-11,
                                         2.0222662487111665e-21, 8.4784276603688996e-32};
};

}  // namespace skud::simd
