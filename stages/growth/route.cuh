// Moves rows down one level, whatever holds their cells.
//
// A thread takes 8 adjacent rows, so node ids move 16 bytes at a time. Tables for the first
// LOCAL_SLOTS slots are held in shared memory; wider levels reach to global memory for the rest.
#pragma once
#include "stages/growth/state.cuh"

constexpr int THREADS = 256;
constexpr int RUN = 8;
constexpr int LOCAL_SLOTS = 1024;

template <typename T>
struct alignas(16) Run {
  T of[RUN];
};

// `bin_of(row, feature)` is `MISSING` for a missing value. With `counts`, also counts the rows that
// are not idle in each slot of the next level.
template <int MISSING, typename BinOf>
HELPER void move_rows(const Level* levels, const Route* __restrict__ routes, const u32* categories, i64 rows,
                      NODE_ID* __restrict__ row_nodes, int* counts, BinOf bin_of) {
  __shared__ Route local_routes[LOCAL_SLOTS];
  __shared__ int local_counts[LOCAL_SLOTS];
  const Level level = levels[0], next = levels[1];
  if (!next.nodes) return;
  for (int slot = threadIdx.x; slot < min(level.nodes, LOCAL_SLOTS); slot += THREADS) local_routes[slot] = routes[slot];
  for (int slot = threadIdx.x; slot < min(next.nodes, LOCAL_SLOTS); slot += THREADS) local_counts[slot] = 0;
  __syncthreads();

  FOR_EACH(run, (rows + RUN - 1) / RUN) {
    Run<NODE_ID> ids = ((Run<NODE_ID>*)row_nodes)[run];
    Route route[RUN];
    int bin[RUN];
#pragma unroll
    for (int i = 0; i < RUN; ++i) {
      int slot = run * RUN + i < rows ? (int)(ids.of[i] & (IDLE - 1)) - level.first : -1;
      route[i] = slot < 0 ? Route{-1, 0, 0, 0, 0} : slot < LOCAL_SLOTS ? local_routes[slot] : routes[slot];
      bin[i] = route[i].feature < 0 ? 0 : bin_of(run * RUN + i, route[i].feature);
    }
#pragma unroll
    for (int i = 0; i < RUN; ++i) {
      if (route[i].feature < 0) continue;
      bool goes_right = bin[i] > route[i].bin;
      if (bin[i] == MISSING) goes_right = !route[i].default_left;
      else if (route[i].categorical) goes_right = categories[route[i].bin + bin[i] / 32] >> bin[i] % 32 & 1;
      int child = route[i].left + goes_right, slot = child - next.first;
      u32 idle = ids.of[i] & IDLE;
      ids.of[i] = child | idle;
      if (!counts || idle) continue;
      if (slot < LOCAL_SLOTS) atomicAdd(local_counts + slot, 1);
      else atomicAdd(counts + slot, 1);
    }
    ((Run<NODE_ID>*)row_nodes)[run] = ids;
  }
  __syncthreads();
  for (int slot = threadIdx.x; slot < min(next.nodes, LOCAL_SLOTS); slot += THREADS)
    if (local_counts[slot]) atomicAdd(counts + slot, local_counts[slot]);
}
