// Lists the rows of the nodes whose histograms are to be built. Each entry of a list is two words:
// the row's number, and the upper 15 bits of its gradient and hessian, which saves fetching them.
//
// Children share their parent's stretch of the entries, so rows can be listed before they are
// counted. The first list of a pair grows up from the stretch's start, and the second down from its
// end. A node that is derived lists nothing, and hands its children what its sibling left over.
// Lists are kept by place, as histograms are. The order within one varies; integer sums do not mind.
#pragma once
#include "stages/growth/structs.cuh"

constexpr int RUN = 8;  // adjacent rows to a thread, so that node ids move 16 bytes at a time
constexpr int MOST_THREADS = 256;

template <typename T>
struct alignas(16) Run {
  T of[RUN];
};

// A child's list before any row has joined it.
HELPER List empty_list(const List* parents, const NodeState& parent, bool is_second) {
  int at = is_second ? parents[parent.place].end : parent.sibling < 0 ? parents[parent.place].begin : parents[parent.sibling].end;
  return {at, at};
}

// Takes `count` more entries for a list, and gives the one at which it ended before: the first of them
// if the list grows up, and the one after the last if it grows down.
HELPER int reserve(List* lists, int job, int grows_down, int count) {
  return atomicAdd(&lists[job].end - grows_down, grows_down ? -count : count);
}

// Lists each row of this thread's run under its job, unless that is -1. A block, of a power of two
// threads, sorts its rows by job in shared memory, so that it reserves and writes each job's at once.
HELPER void list_run(const int (&jobs)[RUN], int job_count, bool both_listed, const Run<u32> limbs,
                     List* lists, u32* entries) {
  __shared__ int counters[MOST_THREADS + WARP], shifts[MOST_THREADS], staged_count;
  __shared__ uint2 staged[MOST_THREADS * RUN];
  // Lanes that meet at one counter take turns, so a job has as many as the block can spare.
  const int copy_bits = min(max(__clz(job_count - 1) - __clz(blockDim.x - 1), 0), 5);
  const int last_copy = (1 << copy_bits) - 1, copy = threadIdx.x & last_copy;
  const u32 local_jobs = blockDim.x >> copy_bits, first_row = blockIdx.x * blockDim.x * RUN;
  // The rows that are not staged count on spare counters, which is quicker than a branch.
  const int spare = MOST_THREADS + lane_id();
  counters[threadIdx.x] = 0;
  if (threadIdx.x < WARP) counters[spare] = -(1 << 29);
  if (!threadIdx.x) staged_count = 0;
  __syncthreads();

  int counter[RUN], places[RUN];
#pragma unroll
  for (int i = 0; i < RUN; ++i) {
    counter[i] = jobs[i] < local_jobs ? jobs[i] * (last_copy + 1) + copy : spare;
    places[i] = atomicAdd(counters + counter[i], 1);
  }
  if (job_count > local_jobs) {
#pragma unroll
    for (int i = 0; i < RUN; ++i) {
      // Only a warp's rows are put together, so that a large node's do not each wait their turn.
      const bool is_late = jobs[i] >= (int)local_jobs;
      const u32 fellows = __match_any_sync(ALL_LANES, is_late ? jobs[i] : -1);
      const int leader = __ffs(fellows) - 1, count = __popc(fellows), grows_down = both_listed & jobs[i];
      int place = is_late && lane_id() == leader ? reserve(lists, jobs[i], grows_down, count) : 0;
      place = __shfl_sync(ALL_LANES, place, leader) - grows_down * count + __popc(fellows & (1u << lane_id()) - 1);
      if (is_late) ((uint2*)entries)[place] = make_uint2(first_row + threadIdx.x * RUN + i, limbs.of[i]);
    }
  }
  __syncthreads();

  int own = counters[threadIdx.x], through = warp_prefix(own);
  through += __shfl_sync(ALL_LANES, lane_id() == WARP - 1 ? atomicAdd(&staged_count, through) : 0, WARP - 1);
  counters[threadIdx.x] = through - own;
  if (copy == last_copy) shifts[threadIdx.x >> copy_bits] = through;
  __syncthreads();

  // Adjacent threads reserve for adjacent lists, since requests to one line of memory take turns.
  const int job = threadIdx.x, grows_down = both_listed & job;
  const int first = job < local_jobs ? counters[job << copy_bits] : 0, count = job < local_jobs ? shifts[job] - first : 0;
  int reserved = 0;
  if (count) reserved = reserve(lists, job, grows_down, count);
#pragma unroll
  for (int i = 0; i < RUN; ++i) places[i] += counters[counter[i]];
#pragma unroll
  for (int i = 0; i < RUN; ++i)
    if (places[i] >= 0) staged[places[i]] = make_uint2((counter[i] << 16) + threadIdx.x * RUN + i, limbs.of[i]);
  if (count) shifts[job] = reserved - grows_down * count - first;
  __syncthreads();

#pragma unroll 1
  for (int place = threadIdx.x, end = staged_count; place < end; place += blockDim.x) {
    uint2 row = staged[place];
    ((uint2*)entries)[shifts[row.x >> 16 + copy_bits] + place] = make_uint2(first_row + (row.x & 0xffff), row.y);
  }
}
