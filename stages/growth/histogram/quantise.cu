// Turns gradients into integers, so that their sums do not depend on the order of adding.
//
// A value is scaled by a power of two to 30 bits. A wide tree keeps all of them, as two limbs of 15;
// a narrow tree keeps the high limb, rounded stochastically. A limb is one word: the gradient in
// its high half, signed, and the hessian in its low half. Threads stride over rows.
#include "stages/core/backend/numeric.cuh"
#include "stages/core/backend/random.cuh"
#include "stages/growth/state.cuh"

constexpr int LIMB_MASK = (1 << LIMB_BITS) - 1;
constexpr int INFINITE_EXPONENT = 255;
constexpr int LOWEST_EXPONENT = 37;  // keeps the scale within float32
// A tree may be narrow while the typical value is within this many bits of the largest.
constexpr int NARROW_SPREAD = 12;

HELPER int exponent_field(float x) { return __float_as_int(x) >> 23 & 255; }

HELPER bool is_sampled(const u8* kept, i64 row, float hessian) {
  return (!kept || kept[row]) && (ordered_key(hessian) >= 0 || is_missing(hessian));
}

template <int COUNT>
HELPER void add_block_sums(i64* totals, i64 (&values)[COUNT]) {
  __shared__ i64 by_warp[COUNT][WARP];
#pragma unroll
  for (int part = 0; part < COUNT; ++part) {
    i64 sum = warp_sum(values[part]);
    if (lane_id() == 0) by_warp[part][threadIdx.x / WARP] = sum;
  }
  __syncthreads();
  int part = threadIdx.x / WARP;
  if (part >= COUNT) return;
  i64 sum = warp_sum(lane_id() < blockDim.x / WARP ? by_warp[part][lane_id()] : 0);
  if (lane_id() == 0) atomic_add(totals + part, sum);
}

// peaks: the largest exponent of gradient and hessian. spread: for each of the two, the sum of the
// exponents of non-zero values, and their count.
KERNEL_OF(1024, 1)
measure_gradients(const float* __restrict__ pairs, const u8* __restrict__ kept, i64 rows,
                  int* peaks, i64* spread) {
  int peak[2] = {0, 0}, sum[2] = {0, 0}, count[2] = {0, 0};
#pragma unroll 8
  FOR_EACH(row, rows) {
    float2 pair = ((const float2*)pairs)[row];
    bool sampled = is_sampled(kept, row, pair.y);
    int exponents[2] = {exponent_field(pair.x), exponent_field(pair.y)};
    for (int part = 0; part < 2; ++part) {
      int exponent = sampled ? exponents[part] : 0;
      peak[part] = max(peak[part], exponent);
      sum[part] += exponent;
      count[part] += exponent != 0;
    }
  }
  __shared__ int block_peaks[2];
  if (threadIdx.x < 2) block_peaks[threadIdx.x] = 0;
  __syncthreads();
  for (int part = 0; part < 2; ++part) {
    int highest = warp_max(peak[part]);
    if (lane_id() == 0) atomicMax(block_peaks + part, highest);
  }
  i64 sums[4] = {sum[0], count[0], sum[1], count[1]};
  add_block_sums(spread, sums);
  if (threadIdx.x < 2) atomicMax(peaks + threadIdx.x, block_peaks[threadIdx.x]);
}

// `limbs` is 1 or 2, or 0 to choose from the spread. `totals` gets the root's two sums.
KERNEL_OF(1024, 1)
quantise_gradients(const float* __restrict__ pairs, const u8* __restrict__ kept, i64 rows,
                   i64 padded_rows, i64 first_row, const int* peaks, const i64* spread,
                   int limbs, u64 key, const i64* round, Scale* scale,
                   u32* __restrict__ high, u32* __restrict__ low,
                   NODE_ID* __restrict__ row_nodes, i64* totals) {
  bool finite = peaks[0] < INFINITE_EXPONENT && peaks[1] < INFINITE_EXPONENT;
  bool even = true;
  int shifts[2];
  for (int part = 0; part < 2; ++part) {
    even &= spread[2 * part] >= spread[2 * part + 1] * (peaks[part] - NARROW_SPREAD);
    shifts[part] = 2 * LIMB_BITS + 126 - max(peaks[part], LOWEST_EXPONENT);
  }
  bool wide = limbs ? limbs == 2 : !even;
  if (thread_id() == 0) {
    int dropped = wide ? 0 : LIMB_BITS;
    *scale = {power_of_two(dropped - shifts[0]), power_of_two(dropped - shifts[1]), 1 + wide, finite};
  }
  float g_factor = (float)power_of_two(shifts[0]), h_factor = (float)power_of_two(shifts[1]);
  u64 round_key = random_bits(key, *round);
  i64 g_total = 0, h_total = 0;
#pragma unroll 8
  FOR_EACH(row, padded_rows) {
    int g = 0, h = 0;
    if (row < rows) {
      float2 pair = ((const float2*)pairs)[row];
      if (finite && is_sampled(kept, row, pair.y)) {
        g = __float2int_rn(pair.x * g_factor);
        h = __float2int_rn(pair.y * h_factor);
      }
    }
    if (wide) {
      high[row] = (u32)(g >> LIMB_BITS) << 16 | h >> LIMB_BITS;
      low[row] = (g & LIMB_MASK) << 16 | (h & LIMB_MASK);
    } else {
      u64 noise = random_bits(round_key, first_row + row);
      g = min((g + (int)(noise & LIMB_MASK)) >> LIMB_BITS, LIMB_MASK);
      h = (h + (int)(noise >> 32 & LIMB_MASK)) >> LIMB_BITS;
      high[row] = (u32)g << 16 | h;
    }
    row_nodes[row] = g | h ? 0 : IDLE;
    g_total += g;
    h_total += h;
  }
  i64 sums[2] = {g_total, h_total};
  add_block_sums(totals, sums);
}
