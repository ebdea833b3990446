// Moves rows down one level, whatever holds their cells, and lists them. A thread takes one run.
// Instructions bound this more than memory does, so a block first recasts the routes as ways.
#pragma once
#include "stages/growth/partition/lists.cuh"

constexpr u32 LOCAL_WAYS = 512;  // later slots recast their route for every row

// A row goes right if bin - first, which wraps, is under `count`.
struct alignas(16) Way {
  u32 feature;
  u32 first;  // for a set, the complement of its first word's index
  u32 count;
  u32 step;   // from the node's id to its left child's, above RIGHT_IS_LIGHTER; 0 if rows stay
};

template <u32 MISSING>
HELPER Way way_of(Route route, int to_next_level) {
  const u32 missing = route.children & MISSING_GOES_RIGHT ? 1 : 0, first = route.bin + 1;
  const u32 step = (to_next_level + 2 * (route.children >> FLAG_BITS)) << 1 | route.children & RIGHT_IS_LIGHTER;
  const bool is_set = route.children & CATEGORICAL;
  const Way way = {(u32)route.feature, is_set ? -first : first, (is_set ? 1 : MISSING - first) + missing, step};
  return route.feature < 0 ? Way{} : way;
}

// `read(first_row, ways, bins)` finds a run's bins: `MISSING`, above every bin, for a missing value, and
// anything for padding or a row that stays.
template <u32 MISSING, typename Read>
HELPER void move_rows(const Routing& routing, Read read) {
  const u32 rows = routing.rows;
  __shared__ Way local_ways[LOCAL_WAYS + 1];
  if (!rows) return;
  const u32 run = min((u32)thread_id(), (rows - 1) / RUN);
  const bool is_spare = run != (u32)thread_id();
  Run<NODE_ID> ids = {};
  if (!is_spare) ids = ((Run<NODE_ID>*)routing.row_nodes)[run];
  const Level level = routing.levels[0], next = routing.levels[1];
  if (!next.nodes) return;
  const u32 local = min((u32)level.nodes, LOCAL_WAYS);
  bool has_sets = level.nodes > local;  // as later slots may
  for (u32 slot = threadIdx.x; slot <= local; slot += blockDim.x) {
    const Route route = slot < local ? routing.routes[slot] : Route{-1};
    local_ways[slot] = way_of<MISSING>(route, level.nodes - slot);
    has_sets |= route.children & CATEGORICAL;
  }
  has_sets = __syncthreads_or(has_sets);

  auto slot_of = [&](int i) { return (ids.of[i] & (IDLE - 1)) - level.first; };
  Way ways[RUN];
  u32 bins[RUN];
#pragma unroll
  for (int i = 0; i < RUN; ++i) ways[i] = local_ways[min(slot_of(i), local)];
  if (level.nodes > local) {
#pragma unroll
    for (int i = 0; i < RUN; ++i)
      if (slot_of(i) >= local && slot_of(i) < level.nodes)
        ways[i] = way_of<MISSING>(routing.routes[slot_of(i)], level.nodes - slot_of(i));
  }
  read(run * RUN, ways, bins);
  // A set's answer stands in for the bin: just before `first` to go left, and after it if missing.
  if (has_sets) {
#pragma unroll
    for (int i = 0; i < RUN; ++i) {
      const bool is_set = (int)ways[i].first < 0, is_present = bins[i] != MISSING && run * RUN + i < rows;
      const u32 word = is_set && is_present ? __ldg(routing.categories + ~ways[i].first + bins[i] / 32) : 0;
      if (is_set) bins[i] = ways[i].first + (is_present ? (word >> bins[i] % 32 & 1) - 1 : 1);
    }
  }

  const u32 lighter_only = routing.listed == 1, slots = is_spare ? 0 : next.nodes;
  int jobs[RUN];
#pragma unroll
  for (int i = 0; i < RUN; ++i) {
    const u32 id = ids.of[i] + (ways[i].step >> 1) + (bins[i] - ways[i].first < ways[i].count), slot = id - next.first;
    ids.of[i] = id;
    jobs[i] = (slot < slots) & !((slot ^ ways[i].step) & lighter_only) ? slot >> lighter_only : -1;
  }
  if (!is_spare) ((Run<NODE_ID>*)routing.row_nodes)[run] = ids;
  if (!routing.listed) return;
  list_run(jobs, next.nodes / 2 * routing.listed, routing.listed == 2, ((const Run<u32>*)routing.high)[run],
           routing.lists, routing.entries);
}
