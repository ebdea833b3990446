// Arithmetic that gives the same bits on every device: only + - * / and integer operations.
#pragma once
#include "stages/core/backend/common.cuh"

constexpr double LN2 = 0.6931471805599453;
constexpr double LN2_HIGH = 0.693147180369123816490;  // its low bits are zero
constexpr double LN2_LOW = 1.90821492927058770002e-10;
constexpr double LOG2_E = 1.4426950408889634;

HELPER double power_of_two(int exponent) { return __longlong_as_double((i64)(exponent + 1023) << 52); }

// floor(log2(x)) for a positive normal x.
HELPER int binary_exponent(double x) { return (int)(__double_as_longlong(x) >> 52) - 1023; }

// Relative error under 1e-12. Arguments are clamped to [-700, 700].
HELPER double portable_exp(double x) {
  x = x > 700.0 ? 700.0 : x > -700.0 ? x : -700.0;
  double whole = floor(x * LOG2_E + 0.5);
  double r = x - whole * LN2_HIGH - whole * LN2_LOW;
  double series = 1.0 / 3628800;
  series = series * r + 1.0 / 362880;
  series = series * r + 1.0 / 40320;
  series = series * r + 1.0 / 5040;
  series = series * r + 1.0 / 720;
  series = series * r + 1.0 / 120;
  series = series * r + 1.0 / 24;
  series = series * r + 1.0 / 6;
  series = series * r + 0.5;
  series = series * r + 1.0;
  series = series * r + 1.0;
  return series * power_of_two((int)whole);
}

// For a positive normal x. Relative error under 1e-13.
HELPER double portable_log(double x) {
  int exponent = binary_exponent(x * 1.4142135623730951);
  double mantissa = x * power_of_two(-exponent);
  double s = (mantissa - 1.0) / (mantissa + 1.0);
  double series = 0.0;
#pragma unroll
  for (int odd = 17; odd > 0; odd -= 2) series = series * (s * s) + 1.0 / odd;
  return 2.0 * s * series + exponent * LN2;
}

// The GPU flushes float32 subnormals and the CPU does not, so both stop well short of them.
HELPER float to_float(double x) { return fabs(x) < 1e-30 ? 0.0f : (float)x; }

HELPER bool is_missing(float x) { return (__float_as_int(x) & 0x7fffffff) > 0x7f800000; }

// An integer that sorts as the float does, subnormals included, with -0 equal to 0.
HELPER int ordered_key(float x) {
  int bits = __float_as_int(x);
  return bits < 0 ? -(bits & 0x7fffffff) : bits;
}
