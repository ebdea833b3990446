// Moves rows down one level, and lists the rows of the nodes whose histograms are to be built.
//
// A thread takes 8 adjacent rows, so node ids move 16 bytes at a time. Tables for the first
// LOCAL_SLOTS slots are held in shared memory; wider levels reach to global memory for the rest.
#include "stages/growth/state.cuh"

constexpr int THREADS = 256;
constexpr int RUN = 8;
constexpr int LOCAL_SLOTS = 1024;

template <typename T>
struct alignas(16) Run {
  T of[RUN];
};

// With `counts`, also counts the rows that are not idle in each slot of the next level.
KERNEL_OF(THREADS, 4)
route_rows(const Level* levels, const Route* __restrict__ routes, const u8* __restrict__ columns,
           i64 padded_rows, NODE_ID* __restrict__ row_nodes, int* counts) {
  __shared__ Route local_routes[LOCAL_SLOTS];
  __shared__ int local_counts[LOCAL_SLOTS];
  const Level level = levels[0], next = levels[1];
  if (!next.nodes) return;
  for (int slot = threadIdx.x; slot < min(level.nodes, LOCAL_SLOTS); slot += THREADS) local_routes[slot] = routes[slot];
  for (int slot = threadIdx.x; slot < min(next.nodes, LOCAL_SLOTS); slot += THREADS) local_counts[slot] = 0;
  __syncthreads();

  FOR_EACH(run, padded_rows / RUN) {
    Run<NODE_ID> ids = ((Run<NODE_ID>*)row_nodes)[run];
    Route route[RUN];
    int bin[RUN];
#pragma unroll
    for (int i = 0; i < RUN; ++i) {
      int slot = (int)(ids.of[i] & (IDLE - 1)) - level.first;
      route[i] = slot < 0 ? Route{-1, 0, 0, 0} : slot < LOCAL_SLOTS ? local_routes[slot] : routes[slot];
      bin[i] = route[i].feature < 0 ? 0 : columns[route[i].feature * padded_rows + run * RUN + i];
    }
#pragma unroll
    for (int i = 0; i < RUN; ++i) {
      if (route[i].feature < 0) continue;
      bool goes_left = bin[i] == MISSING_BYTE ? route[i].default_left : bin[i] <= route[i].bin;
      int child = route[i].left + !goes_left, slot = child - next.first;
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

// One block. Makes a job of each node, or with `derived_from` of each pair's child with fewer rows;
// the other child's histogram then goes that many places further on. A slot's cursor is where its
// rows will be listed, or -1. `all_counts` are the counts over every part of the data.
KERNEL_OF(1024, 1)
plan_jobs(const Level* level, const int* counts, const int* all_counts, int derived_from, Bud* buds,
          int* cursors, int* starts, int* job_count) {
  int jobs = derived_from ? level->nodes / 2 : level->nodes, listed = 0;
  for (int base = 0; base < jobs; base += blockDim.x) {
    int job = base + threadIdx.x, slot = job, rows;
    if (job < jobs && derived_from) slot = 2 * job + (all_counts[2 * job + 1] < all_counts[2 * job]);
    int start = listed + block_prefix(job < jobs ? counts[slot] : 0, rows);
    listed += rows;
    if (job >= jobs) continue;
    starts[job] = cursors[slot] = start;
    buds[level->first + slot].place = job;
    if (derived_from) {
      cursors[slot ^ 1] = -1;
      buds[level->first + (slot ^ 1)].place = derived_from + job;
      buds[level->first + (slot ^ 1)].sibling = job;
    }
  }
  if (threadIdx.x == 0) {
    starts[jobs] = listed;
    *job_count = jobs;
  }
}

// An entry is a row and its high limb. A block reserves room for all its rows of a slot at once,
// so each list is made of runs of nearby rows. Their order varies; integer sums do not mind.
KERNEL_OF(THREADS, 4)
list_rows(const Level* level, const NODE_ID* __restrict__ row_nodes, const u32* __restrict__ high,
          i64 padded_rows, int* cursors, u32* __restrict__ entries) {
  __shared__ bool wanted[LOCAL_SLOTS];
  __shared__ int taken[LOCAL_SLOTS], reserved[LOCAL_SLOTS];
  const int first = level->first, local_slots = min(level->nodes, LOCAL_SLOTS);
  if (!local_slots) return;
  for (int slot = threadIdx.x; slot < local_slots; slot += THREADS) {
    wanted[slot] = __ldcg(cursors + slot) >= 0;
    taken[slot] = 0;
  }
  __syncthreads();

  for (i64 base = (i64)blockIdx.x * THREADS; base < padded_rows / RUN; base += thread_count()) {
    i64 run = base + threadIdx.x;
    int slots[RUN], places[RUN];
    Run<u32> limbs;
    if (run < padded_rows / RUN) {
      Run<NODE_ID> ids = ((const Run<NODE_ID>*)row_nodes)[run];
      limbs = ((const Run<u32>*)high)[run];
#pragma unroll
      for (int i = 0; i < RUN; ++i) {
        int slot = slots[i] = ids.of[i] & IDLE ? -1 : (int)ids.of[i] - first;
        places[i] = -1;
        if (slot >= LOCAL_SLOTS) {
          if (__ldcg(cursors + slot) >= 0) places[i] = atomicAdd(cursors + slot, 1);
        } else if (slot >= 0 && wanted[slot]) {
          places[i] = atomicAdd(taken + slot, 1);
        }
      }
    }
    __syncthreads();
    for (int slot = threadIdx.x; slot < local_slots; slot += THREADS) {
      if (taken[slot]) reserved[slot] = atomicAdd(cursors + slot, taken[slot]);
      taken[slot] = 0;
    }
    __syncthreads();
    if (run >= padded_rows / RUN) continue;
#pragma unroll
    for (int i = 0; i < RUN; ++i) {
      if (places[i] < 0) continue;
      int place = places[i] + (slots[i] < LOCAL_SLOTS ? reserved[slots[i]] : 0);
      ((uint2*)entries)[place] = make_uint2(run * RUN + i, limbs.of[i]);
    }
  }
}
