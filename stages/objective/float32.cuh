// Float32 arithmetic for gradients, with the same bits on every device.
#pragma once
#include "stages/core/backend/common.cuh"

// The GPU flushes subnormals and the CPU does not, so both stop well short of them.
HELPER float flushed(float x) { return fabsf(x) < 1e-30f ? 0.0f : x; }

// A score whose gaps to others stay finite.
HELPER float bounded(float score) {
  return score > 1e30f ? 1e30f : score > -1e30f ? flushed(score) : -1e30f;
}

// 1 / x, correctly rounded, for x from 1e-37 to 1e37. These are the compiler's own instructions for
// that range, without its branch for other values, which would keep loop steps from overlapping.
HELPER float reciprocal(float x) {
#ifdef __CUDA_ARCH__
  float estimate;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(estimate) : "f"(x));
  return __fmaf_rn(estimate, __fmaf_rn(-x, estimate, 1.0f), estimate);
#else
  return 1.0f / x;
#endif
}

// exp(-|x|) within two units in the last place, for |x| up to 60, where it stops falling.
HELPER float decay(float x) {
  x = fabsf(x) < 60.0f ? -fabsf(x) : -60.0f;
  int whole = (int)(x * 1.44269504f - 0.5f);
  float r = x - (float)whole * 0.693359375f + (float)whole * 2.12194440e-4f;
  float series = 1.0f / 5040;
  series = series * r + 1.0f / 720;
  series = series * r + 1.0f / 120;
  series = series * r + 1.0f / 24;
  series = series * r + 1.0f / 6;
  series = series * r + 0.5f;
  series = series * r + 1.0f;
  series = series * r + 1.0f;
  return series * __int_as_float((whole + 127) << 23);
}
