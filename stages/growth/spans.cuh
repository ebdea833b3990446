// Shares the summing of histograms among blocks.
//
// A job is one node's rows, entries[starts[job]] to entries[starts[job + 1]], and a pass sums some
// of the features of every job. Blocks work in teams that read the same rows at the same time, other
// features each, so that a row is fetched from memory once. All the teams' work is laid end to end
// and cut into equal spans, so that uneven nodes cannot leave a block idle.
#pragma once
#include "stages/growth/state.cuh"

constexpr int THREADS = 1024;
constexpr int ROWS_PER_FLUSH = 1 << 16;  // 32-bit sums hold this many limbs
constexpr int SHORTEST_SPAN = 512;

HELPER void swap_if(bool condition, u32& a, u32& b) {
  u32 was_a = a;
  a = condition ? b : a;
  b = condition ? was_a : b;
}

// Without entries, every row is listed in order. `limbs` overrides the entries' own gradients.
HELPER uint2 load_entry(const u32* entries, const u32* limbs, int index, int end) {
  if (index >= end) return make_uint2(0, 0);
  if (!entries) return make_uint2(index, __ldg(limbs + index));
  uint2 entry = __ldg((const uint2*)entries + index);
  if (limbs) entry.y = __ldg(limbs + entry.x);
  return entry;
}

// Calls `add(cells, limb)` for every `step`th listed row from `index`, with what `load(row)` gave.
// Entries are loaded two steps ahead and cells one step ahead, to hide both trips to memory.
// Any further ahead, and the rows in flight no longer fit in the L1 cache.
template <typename Load, typename Add>
HELPER void for_each_row(const u32* entries, const u32* limbs, int index, int end, int step, Load load, Add add) {
  if (index >= end) return;
  uint2 now = load_entry(entries, limbs, index, end), next = load_entry(entries, limbs, index + step, end);
  auto cells = load(now.x);
  for (; index < end; index += step) {
    auto loaded = cells;
    u32 limb = now.y;
    now = next;
    cells = load(now.x);
    next = load_entry(entries, limbs, index + 2 * step, end);
    if (limb) add(loaded, limb);
  }
}

// Zeroes the shared `sums`, and calls `sum(job, pass, begin, end)` for each part of this block's
// span. Starting and flushing a job take as long as `job_cost` rows.
template <typename Sum>
HELPER void for_each_span(const int* starts, int jobs, int passes, int team_size, int job_cost, int* sums, int words,
                          Sum sum) {
  if (jobs <= 0) return;
  int origin = starts[0], teams = gridDim.x / team_size;
  auto cost_before = [&](int job) { return starts[job] - origin + (i64)job * job_cost; };
  i64 pass_cost = cost_before(jobs), total = pass_cost * passes;
  i64 span = max((total + teams - 1) / teams, (i64)SHORTEST_SPAN);
  i64 from = span * (blockIdx.x / team_size), to = min(from + span, total);
  if (from >= to) return;

  int pass = from / pass_cost, job = -1;
  from -= pass * pass_cost;
  to -= pass * pass_cost;
  for (int word = threadIdx.x; word < words; word += THREADS) sums[word] = 0;
  for (int base = 0; base < jobs; base += THREADS)
    job += __syncthreads_count(base + threadIdx.x < jobs && cost_before(base + threadIdx.x) <= from);

  while (cost_before(job) < to) {
    i64 lead = cost_before(job) + job_cost;
    int begin = starts[job] + max(from - lead, (i64)0);
    int end = min(starts[job] + to - lead, (i64)starts[job + 1]);
    for (; begin < end; begin += ROWS_PER_FLUSH) sum(job, pass, begin, min(end, begin + ROWS_PER_FLUSH));
    if (++job == jobs) {
      job = 0;
      ++pass;
      from -= pass_cost;
      to -= pass_cost;
    }
  }
}
