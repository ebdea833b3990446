// Shares the summing of histograms among blocks.
//
// A job is one node's list of rows, and a pass sums some of the features of every job. Blocks work in
// teams that read the same rows at the same time, other features each, so that a row is fetched from
// memory once. All the teams' work is laid end to end and cut into equal spans, so that uneven nodes
// cannot leave a block idle.
#pragma once
#include "stages/growth/structs.cuh"

constexpr int THREADS = 1024;
constexpr int ROWS_PER_FLUSH = 1 << 16;  // 32-bit sums hold this many limbs

HELPER void swap_if(bool condition, u32& a, u32& b) {
  u32 was_a = a;
  a = condition ? b : a;
  b = condition ? was_a : b;
}

// Where a pass reads its limbs; null if the entries hold them.
HELPER const u32* limbs_of(const HistogramJobs& work, bool is_low) {
  return is_low ? work.low : work.entries ? nullptr : work.high;
}

// Calls `add(cells, limb)` for every `step`th listed row from `index`, with what `load(row)` gave.
// Without entries, every row is listed in order. `limbs` overrides the entries' own gradients.
// Entries are loaded two steps ahead and cells one step ahead, to hide both trips to memory.
// Any further ahead, and the rows in flight no longer fit in the L1 cache.
template <typename Load, typename Add>
HELPER void for_each_row(const u32* entries, const u32* limbs, int index, int end, int step, Load load, Add add) {
  if (index >= end) return;
  auto entry_at = [&](int place) {
    place = min(place, end - 1);
    return entries ? __ldg((const uint2*)entries + place) : make_uint2(place, 0);
  };
  auto limb_of = [&](uint2 entry) { return limbs ? __ldg(limbs + entry.x) : entry.y; };
  uint2 entry = entry_at(index);
  auto next_cells = load(entry.x);
  u32 next_limb = limb_of(entry);
  entry = entry_at(index + step);
#pragma unroll 1
  for (; index < end; index += step) {
    const auto cells = next_cells;
    const u32 limb = next_limb;
    next_cells = load(entry.x);
    next_limb = limb_of(entry);
    entry = entry_at(index + 2 * step);
    if (limb) add(cells, limb);
  }
}

// A block's share of the work, counted in rows.
struct Span {
  i64 cost;
  int pass, job;
  int skipped;  // of the first job's rows; below 0 if the span starts within that job's own cost
  int member;   // the block's place in its team
};

// The whole of one warp calls this.
HELPER Span find_span(const List* lists, int jobs, int passes, u32 team_size, int job_cost) {
  auto cost_of = [&](int job) { return job < jobs ? (i64)(lists[job].end - lists[job].begin + job_cost) : 0; };
  const u32 teams = gridDim.x / team_size, team = blockIdx.x / team_size;
  i64 through = warp_prefix(cost_of(lane_id())), pass_cost = __shfl_sync(ALL_LANES, through, WARP - 1);
  if (jobs > WARP) {
    i64 rest = 0;
#pragma unroll 4
    for (int job = WARP + lane_id(); job < jobs; job += WARP) rest += cost_of(job);
    pass_cost += warp_sum(rest);
  }
  // Shorter spans would add more in flushes than they save.
  const i64 total = pass_cost * passes, each = max((total + teams - 1) / teams, (i64)job_cost / 8 + 1);
  i64 done = each * team;
  Span span = {min(each, total - done), (int)(done / pass_cost), 0, 0, (int)(blockIdx.x - team * team_size)};
  for (done -= span.pass * pass_cost;; through = warp_prefix(cost_of(span.job + lane_id()))) {
    const int passed = __popc(__ballot_sync(ALL_LANES, through <= done));
    if (passed) done -= __shfl_sync(ALL_LANES, through, passed - 1);
    span.job += passed;
    if (passed < WARP) break;
  }
  span.skipped = done - job_cost;
  return span;
}

// Zeroes the shared `sums`, and calls `sum(job, pass, member, begin, end)` for each part of this
// block's span. Starting and flushing a job take as long as `job_cost` rows. `sums` has room for
// `words` rounded up to 8, as a block may have no other shared memory to pass its Span in.
template <typename Sum>
HELPER void for_each_span(const List* lists, int jobs, int passes, int team_size, int job_cost, int* sums, int words,
                          Sum sum) {
  if (jobs <= 0) return;
  constexpr int SPAN_QUADS = (sizeof(Span) + 15) / 16;
  if (threadIdx.x < WARP) {
    const Span found = find_span(lists, jobs, passes, team_size, job_cost);
    if (!threadIdx.x) *(Span*)sums = found;
  } else {
#pragma unroll 1
    for (int quad = SPAN_QUADS + threadIdx.x - WARP; 4 * quad < words; quad += THREADS - WARP) ((uint4*)sums)[quad] = {};
  }
  __syncthreads();
  Span span = *(Span*)sums;
  if (span.cost <= 0) return;
  List list = lists[span.job];
  __syncthreads();
  if (threadIdx.x < SPAN_QUADS) ((uint4*)sums)[threadIdx.x] = {};
  __syncthreads();

  for (;;) {
    const int end = min(list.begin + (span.skipped + span.cost), (i64)list.end);
    for (int begin = list.begin + max(span.skipped, 0); begin < end; begin += ROWS_PER_FLUSH)
      sum(span.job, span.pass, span.member, begin, min(end, begin + ROWS_PER_FLUSH));
    span.cost -= list.end - list.begin - span.skipped;
    if (span.cost <= 0) return;
    if (++span.job == jobs) span.job = 0, ++span.pass;
    span.skipped = -job_cost;
    list = lists[span.job];
  }
}
