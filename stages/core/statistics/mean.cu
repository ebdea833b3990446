// Weighted sums that no order of addition can change. Threads stride over each series of
// values[series][count]; `weights` (count) may be null. totals[series] is {peak, high, low}, zero
// at the start: the bits of the largest |term|, then the sum in units of 2^-61 of the peak's power
// of two, split at bit 31 so that 2^31 terms fit.
#include "stages/core/backend/numeric.cuh"

#ifndef VALUE
#define VALUE double
#endif

// Small enough to be nothing, and the same on a GPU, which flushes float32 subnormals.
HELPER double widened(double x) { return fabs(x) < 1e-37 ? 0.0 : x; }

HELPER double term(const VALUE* values, const float* weights, i64 series, i64 count, i64 item) {
  return widened(values[series * count + item]) * (weights ? widened(weights[item]) : 1.0);
}

KERNEL find_peaks(i64* totals, const VALUE* values, const float* weights, i64 series_count, i64 count) {
  for (i64 series = 0; series < series_count; ++series) {
    i64 peak = 0;
    FOR_EACH(item, count) {
      i64 bits = __double_as_longlong(term(values, weights, series, count, item)) & 0x7fffffffffffffffll;
      peak = bits > peak ? bits : peak;
    }
    peak = warp_max(peak);
    if (lane_id() == 0 && peak) atomicMax((u64*)&totals[3 * series], (u64)peak);
  }
}

KERNEL add_terms(i64* totals, const VALUE* values, const float* weights, i64 series_count, i64 count) {
  for (i64 series = 0; series < series_count; ++series) {
    int exponent = (int)(totals[3 * series] >> 52) - 1023;
    if (exponent == -1023 || exponent == 1024) continue;  // all zero, or not finite
    double scale = power_of_two(61 - exponent);
    i64 high = 0, low = 0;
    FOR_EACH(item, count) {
      i64 units = (i64)(term(values, weights, series, count, item) * scale);
      high += units >> 31;
      low += units & 0x7fffffff;
    }
    high = warp_sum(high);
    low = warp_sum(low);
    if (lane_id() == 0) {
      atomic_add(&totals[3 * series + 1], high);
      atomic_add(&totals[3 * series + 2], low);
    }
  }
}
