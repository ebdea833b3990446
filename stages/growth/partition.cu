// Moves rows down one level, and lists the rows of the nodes whose histograms are to be built.
// Threads take rows as route.cuh describes.
#include "stages/growth/route.cuh"

#ifndef CELL
#define CELL u8
#endif

// The cell of a row and feature is cells[row * row_step + feature * feature_step].
KERNEL_OF(THREADS, 4)
route_rows(const Level* levels, const Route* routes, const u32* categories, i64 rows, NODE_ID* row_nodes,
           int* counts, const CELL* __restrict__ cells, u32 row_step, u32 feature_step) {
  move_rows<(CELL)~0>(levels, routes, categories, rows, row_nodes, counts, [&](u32 row, u32 feature) {
    return __ldg(cells + (u64)row * row_step + (u64)feature * feature_step);
  });
}

// One block. Makes a job of each node, or with `derived_from` of each pair's child with fewer rows;
// the other child's histogram then goes that many places further on. A slot's cursor is where its
// rows will be listed, or -1. `all_counts` are the counts over every part of the data.
KERNEL_OF(1024, 1)
plan_jobs(const Level* level, const int* counts, const int* all_counts, int derived_from, NodeState* states,
          int* cursors, int* starts, int* job_count) {
  int jobs = derived_from ? level->nodes / 2 : level->nodes, listed = 0;
  for (int base = 0; base < jobs; base += blockDim.x) {
    int job = base + threadIdx.x, slot = job, rows;
    if (job < jobs && derived_from) slot = 2 * job + (all_counts[2 * job + 1] < all_counts[2 * job]);
    int start = listed + block_prefix(job < jobs ? counts[slot] : 0, rows);
    listed += rows;
    if (job >= jobs) continue;
    starts[job] = cursors[slot] = start;
    states[level->first + slot].place = job;
    if (derived_from) {
      cursors[slot ^ 1] = -1;
      states[level->first + (slot ^ 1)].place = derived_from + job;
      states[level->first + (slot ^ 1)].sibling = job;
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
