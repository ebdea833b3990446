// An exact quantile of each segment's values, by radix selection: each pass counts one digit of
// the keys that match the digits found so far, and then picks the digit that holds the quantile.
//
// `segments` gives each item's segment, or -1 to leave it out; null puts every item in segment 0.
// `counts` is int64 [copy][segment][digit], zero between passes. Blocks add to different copies,
// so that fewer atomics meet. `units` holds integer weights, or is null.
#include "stages/core/backend/numeric.cuh"

constexpr int KEY_BITS = 32;
constexpr u32 SIGN = 0x80000000u;

struct Selection {
  i64 key;          // the digits found so far
  i64 wanted;       // the weight to pass among the keys that match them; 0 in an empty segment
  i64 matching;     // the weight of those keys
  double fraction;  // how far the quantile lies towards the next value
};

HELPER i64 key_of(float value) { return (i64)ordered_key(value) + SIGN; }

HELPER double value_of(i64 key) {
  return to_float(__int_as_float((int)(key < SIGN ? (SIGN - key) | SIGN : key - SIGN)));
}

// Threads stride over items.
KERNEL count_digits(i64* counts, const Selection* selections, i64 segment_count, i64 copies,
                    int digit_bits, int shift, const float* __restrict__ values,
                    const int* __restrict__ segments, const i64* __restrict__ units, i64 items) {
  i64* copy = counts + (blockIdx.x % copies * segment_count << digit_bits);
  bool first = shift + digit_bits == KEY_BITS;
  FOR_EACH(item, items) {
    i64 segment = segments ? segments[item] : 0, key = key_of(values[item]) >> shift;
    if (segment < 0 || (!first && key >> digit_bits != selections[segment].key)) continue;
    atomic_add(copy + (segment << digit_bits) + (key & ((1 << digit_bits) - 1)), units ? units[item] : 1);
  }
}

HELPER Selection aim(i64 total, double alpha, bool weighted) {
  if (!total) return {0, 0, 0, 0.0};
  if (weighted) {
    // Shaved, so that a product such as 0.07 x 100 does not round up past a whole weight.
    i64 wanted = (i64)ceil(alpha * (double)total * (1.0 - 1e-15));
    return {0, wanted > 1 ? wanted : 1, 0, 0.0};
  }
  double place = alpha * (double)(total + 1);
  place = place < 1.0 ? 1.0 : place > (double)total ? (double)total : place;
  return {0, (i64)place, 0, place - floor(place)};
}

// A warp takes a segment, and its lanes stride over the digits.
KERNEL pick_digits(i64* counts, Selection* selections, i64 segment_count, i64 copies,
                   int digit_bits, int shift, double alpha, bool weighted) {
  int digits = 1 << digit_bits;
  FOR_EACH_WARP(segment, segment_count) {
    i64* own = counts + (segment << digit_bits);
    i64 total = 0;
    for (int digit = lane_id(); digit < digits; digit += WARP) {
      i64 sum = 0;
      for (i64 copy = 0; copy < copies; ++copy) sum += own[(copy * segment_count << digit_bits) + digit];
      for (i64 copy = 1; copy < copies; ++copy) own[(copy * segment_count << digit_bits) + digit] = 0;
      own[digit] = sum;
      total += sum;
    }
    total = warp_sum(total);
    Selection found = shift + digit_bits == KEY_BITS ? aim(total, alpha, weighted) : selections[segment];
    __syncwarp();
    if (!found.wanted && lane_id() == 0) selections[segment] = found;
    i64 passed = 0;
    for (int base = 0; base < digits; base += WARP) {
      int digit = base + lane_id();
      i64 count = digit < digits ? own[digit] : 0;
      if (digit < digits) own[digit] = 0;
      i64 through = passed + warp_prefix(count), before = through - count;
      if (before < found.wanted && found.wanted <= through)
        selections[segment] = {found.key << digit_bits | digit, found.wanted - before, count, found.fraction};
      passed = __shfl_sync(ALL_LANES, through, WARP - 1);
    }
  }
}

// The least key above each selected one, negated so that it is a maximum and starts from zero.
KERNEL find_successors(u32* successors, const Selection* selections, const float* __restrict__ values,
                       const int* __restrict__ segments, i64 items) {
  FOR_EACH(item, items) {
    i64 segment = segments ? segments[item] : 0, key = key_of(values[item]);
    if (segment < 0 || key <= selections[segment].key) continue;
    if (~(u32)key > __ldcg(successors + segment)) atomicMax(successors + segment, ~(u32)key);
  }
}

// A thread takes a segment, and returns its successor to zero.
KERNEL read_quantiles(double* quantiles, u32* successors, const Selection* selections, i64 segment_count) {
  FOR_EACH(segment, segment_count) {
    Selection found = selections[segment];
    double value = value_of(found.key);
    if (found.fraction > 0.0 && found.wanted == found.matching)
      value += found.fraction * (value_of(~successors[segment]) - value);
    quantiles[segment] = found.wanted ? value : __longlong_as_double(0x7ff8000000000000ll);
    successors[segment] = 0;
  }
}
