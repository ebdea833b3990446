// Re-estimates position bias from each row's two costs, [row][better, worse], which are at least 0.
// `peak` holds the bits of the largest cost. `totals` is int64 [better, worse][position][high, low]:
// sums in units of 2^-61 of the peak's power of two, split at bit 31. Both start at zero.
#include "stages/core/backend/numeric.cuh"
#include "stages/core/ranking/chunk.cuh"

// A warp takes a chunk.
KERNEL number_rows(int* positions, const Chunk* chunks, i64 chunk_count) {
  FOR_EACH_WARP(index, chunk_count) {
    Chunk chunk = chunks[index];
    int place = chunk.offset + lane_id();
    if (place < chunk.size) positions[chunk.start + place] = place;
  }
}

HELPER int cost_bits(const i64* peak) { return 61 - max((int)(*peak >> 52) - 1023, -200); }

// Threads stride over costs, here and in add_costs.
KERNEL find_peak(i64* peak, const double* costs, i64 rows) {
  double highest = 0.0;
  FOR_EACH(item, 2 * rows) highest = costs[item] > highest ? costs[item] : highest;
  highest = warp_max(highest);
  if (lane_id() == 0 && highest > 0.0) atomicMax((u64*)peak, (u64)__double_as_longlong(highest));
}

KERNEL add_costs(i64* totals, const i64* peak, const double* costs, const int* positions, i64 rows, int tracked) {
  double scale = power_of_two(cost_bits(peak));
  FOR_EACH(item, 2 * rows) {
    i64 units = (i64)(costs[item] * scale);
    if (!units) continue;  // as in every row whose position is not tracked
    i64* total = totals + 2 * (item % 2 * tracked + positions[item / 2]);
    atomic_add(total, units >> 31);
    atomic_add(total + 1, units & 0x7fffffff);
  }
}

HELPER double joined(const i64* total) { return (double)total[0] * 2147483648.0 + (double)total[1]; }

// A thread takes one entry of `bias`, [better, worse][position].
KERNEL update_bias(double* bias, const i64* totals, const i64* peak, int tracked, double exponent) {
  FOR_EACH(item, 2 * (i64)tracked) {
    double first = joined(totals + 2 * (item - item % tracked)), own = joined(totals + 2 * item);
    if (first * power_of_two(-cost_bits(peak)) < 1e-16) continue;
    bias[item] = own > 0.0 ? portable_exp(exponent * portable_log(own / first)) : 0.0;
  }
}
