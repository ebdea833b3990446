// Orders each query's rows by descending value, ties by row. A warp takes a chunk, a lane a row.
// order[start + rank] is the row at that rank. Blocks have 128 threads.
#include "stages/core/backend/numeric.cuh"
#include "stages/core/ranking/chunk.cuh"

constexpr int BLOCK_WARPS = 4;
constexpr int LOWEST_KEY_BITS = -1;  // pads a tile: this NaN is ahead of nothing

struct alignas(16) FourKeys {
  int at[4];
};

template <typename Bar>
HELPER float count_above(const FourKeys* tile, Bar bar) {
  float count = 0.0f;
#pragma unroll
  for (int four = 0; four < WARP / 4; ++four) {
    FourKeys keys = tile[four];
#pragma unroll
    for (int part = 0; part < 4; ++part)
      if (keys.at[part] > bar(4 * four + part)) count += 1.0f;
  }
  return count;
}

// A row's rank is the number of rows ahead of it. That is quadratic, but it has no branches and no
// exchanges, so it beats a sort on runs of up to a few thousand. Queries of one run go straight to
// `order`; the runs of longer ones go to `runs`, for merge_runs.
KERNEL_OF(128, 8) sort_runs(int* order, int* runs, const float* __restrict__ values,
                            const Chunk* __restrict__ chunks, i64 chunk_count, int run_rows) {
  __shared__ FourKeys staged[BLOCK_WARPS][WARP / 4];
  FourKeys* tile = staged[threadIdx.x / WARP];
  int lane = lane_id();
  FOR_EACH_WARP(index, chunk_count) {
    Chunk chunk = chunks[index];
    int first = chunk.offset & -run_rows;
    int end = chunk.size - first < run_rows ? chunk.size : first + run_rows;
    auto value_at = [&](int place) {
      return place < end ? values[chunk.start + place] : __int_as_float(LOWEST_KEY_BITS);
    };
    int place = chunk.offset + lane, key = ordered_key(value_at(place));
    // Counted in a float, because the comparisons keep the integer units busy.
    float ahead = 0.0f, next = value_at(first + lane);
    for (int base = first; base < end; base += WARP) {
      __syncwarp();
      tile[lane / 4].at[lane % 4] = ordered_key(next);
      __syncwarp();
      next = value_at(base + WARP + lane);
      // An earlier row wins a tie, so against it the bar is one lower.
      if (base == chunk.offset) {
        ahead += count_above(tile, [&](int other) { return other < lane ? key - 1 : key; });
      } else {
        int bar = key - (base < chunk.offset);
        ahead += count_above(tile, [&](int) { return bar; });
      }
    }
    int* target = chunk.size > run_rows ? runs : order;
    if (place < end) target[chunk.start + first + (int)ahead] = chunk.start + place;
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
