// Orders each query's rows by descending value, ties by row. A warp takes a chunk, a lane a row.
// order[start + rank] is the row at that rank. Blocks have 128 threads.
#include "stages/core/backend/numeric.cuh"
#include "stages/core/ranking/chunk.cuh"

constexpr int BLOCK_WARPS = 4;
constexpr int LOWEST_KEY_BITS = -1;  // pads a tile: this NaN is ahead of nothing

struct alignas(16) FourKeys {
  int at[4];
};

// How many of the warp's keys are ahead of this lane's. An earlier lane wins a tie.
HELPER int rank_in_warp(int* keys, int key) {
  keys[lane_id()] = key;
  __syncwarp();
  // Counted in a float, because the comparisons keep the integer units busy.
  float count = 0.0f;
#pragma unroll
  for (int other = 0; other < WARP; ++other)
    if (((const FourKeys*)keys)[other / 4].at[other % 4] > key) count += 1.0f;
  return (int)count + __popc(__match_any_sync(ALL_LANES, key) & (1u << lane_id()) - 1);
}

// A row's rank is the number of rows ahead of it. A warp sorts its chunk, finds the gap in which each
// other row of the run falls, and adds up the gaps before each of its own. That is quadratic, but
// needs no exchange between warps, so it beats a sort on runs of up to a few thousand. Queries of
// one run go straight to `order`; the runs of longer ones go to `runs`, for merge_runs.
KERNEL_OF(128, 12) sort_runs(int* order, int* runs, const float* __restrict__ values,
                             const Chunk* __restrict__ chunks, i64 chunk_count, int run_rows) {
  constexpr int AHEAD = 2;
  __shared__ FourKeys staged[BLOCK_WARPS][WARP / 4];
  __shared__ int all_gaps[BLOCK_WARPS][WARP + 1];
  int *keys = (int*)staged[threadIdx.x / WARP], *gaps = all_gaps[threadIdx.x / WARP], lane = lane_id();
  FOR_EACH_WARP(index, chunk_count) {
    const Chunk chunk = chunks[index];
    const int first = chunk.offset & -run_rows, size = min(chunk.size - first, run_rows), own = chunk.offset - first;
    const float* run = values + chunk.start + first;
    auto value_at = [&](int place) { return place < size ? run[place] : __int_as_float(LOWEST_KEY_BITS); };
    // The other rows, numbered without this chunk's.
    auto other_value = [&](int other) { return value_at(other < own ? other : other + WARP); };
    const int key = ordered_key(value_at(own + lane)), others = max(size - WARP, own);
    float next[AHEAD];
#pragma unroll
    for (int i = 0; i < AHEAD; ++i) next[i] = other_value(i * WARP + lane);
    __syncwarp();
    const int rank = rank_in_warp(keys, key);
    __syncwarp();
    keys[rank] = key;
    gaps[lane] = 0;
    __syncwarp();
    const int middle = keys[WARP / 2 - 1], last = keys[WARP - 1];
    for (int base = 0; base < others; base += AHEAD * WARP) {
      int found[AHEAD];
#pragma unroll
      for (int i = 0; i < AHEAD; ++i) {
        // A later row loses a tie, so its bar is one lower.
        const int bar = ordered_key(next[i]) - (base + i * WARP >= own);
        next[i] = other_value(base + (AHEAD + i) * WARP + lane);
        int gap = middle > bar ? WARP / 2 : 0;
#pragma unroll
        for (int step = WARP / 4; step; step /= 2)
          if (keys[gap + step - 1] > bar) gap += step;
        found[i] = last > bar ? WARP : gap;
      }
#pragma unroll
      for (int i = 0; i < AHEAD; ++i) atomicAdd(gaps + found[i], 1);
    }
    __syncwarp();
    const int ahead = rank + __shfl_sync(ALL_LANES, warp_prefix(gaps[lane]), rank);
    int* target = chunk.size > run_rows ? runs : order;
    if (own + lane < size) target[chunk.start + first + ahead] = chunk.start + chunk.offset + lane;
  }
}

// Merges neighbouring sorted runs of `width` rows, in queries of more than `run_rows`.
KERNEL merge_runs(int* merged, const int* runs, const float* values, const Chunk* chunks,
                  i64 chunk_count, int run_rows, i64 width) {
  FOR_EACH_WARP(index, chunk_count) {
    Chunk chunk = chunks[index];
    i64 place = chunk.offset + lane_id();
    if (chunk.size <= run_rows || place >= chunk.size) continue;
    i64 own = place & -width, sibling = own ^ width;
    int row = runs[chunk.start + place];
    int bar = ordered_key(values[row]) - (sibling < own);
    i64 low = sibling, high = sibling + width < chunk.size ? sibling + width : chunk.size;
    while (low < high) {
      i64 middle = (low + high) / 2;
      if (ordered_key(values[runs[chunk.start + middle]]) > bar) low = middle + 1;
      else high = middle;
    }
    merged[chunk.start + (own & sibling) + (place - own) + (low - sibling)] = row;
  }
}
