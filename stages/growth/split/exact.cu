// Finds each node's best numeric split, and derives the heavier sibling's histogram on the way.
//
// A block takes one node and a group of 8 lanes. Its 256 threads are 32 runs of 8 bins by those 8
// lanes: each loads its run, learns the sum of the runs before it, and tries its own bins. Features
// of more than 256 bins take several such windows.
#include "stages/growth/split/gain.cuh"
#include "stages/growth/histogram/lane.cuh"

#ifndef TALL
#define TALL 0  // whether any feature needs more than one window
#endif

constexpr int THREADS = 256;
constexpr int RUN = 8;
constexpr int WARP_BINS = WARP / GROUP_WIDTH * RUN;
constexpr int WINDOW = THREADS / GROUP_WIDTH * RUN;

// For this thread's lane, the sums over earlier runs and over all of them.
HELPER void scan_runs(Sums own, int live_warps, Sums& before, Sums& all) {
  __shared__ Sums warps[THREADS / WARP][GROUP_WIDTH];
  Sums through = own;
  for (int step = GROUP_WIDTH; step < WARP; step *= 2) {
    Sums other = {__shfl_up_sync(ALL_LANES, through.gradient, step), __shfl_up_sync(ALL_LANES, through.hessian, step)};
    if (lane_id() >= step) through = through + other;
  }
  int column = threadIdx.x % GROUP_WIDTH;
  if (TALL) __syncthreads();
  if (lane_id() >= WARP - GROUP_WIDTH) warps[threadIdx.x / WARP][column] = through;
  __syncthreads();
  before = through - own;
  all = {0, 0};
#pragma unroll
  for (int warp = 0; warp < THREADS / WARP; ++warp) {
    if (warp == threadIdx.x / WARP) before = before + all;
    if (warp < live_warps) all = all + warps[warp][column];
  }
}

// Every load is under way before the first is needed.
HELPER void load_run(Lane column, int first, int count, Sums (&run)[RUN]) {
  const Lane whole = {column.whole + (u64)first * HISTOGRAM_ROW}, less = {column.less + (u64)first * HISTOGRAM_ROW};
  const int less_count = column.less ? count : 0;
  Sums taken[RUN];
#pragma unroll
  for (int i = 0; i < RUN; ++i) {
    run[i] = taken[i] = {0, 0};
    if (first + i < count) run[i] = whole.at(i);
    if (first + i < less_count) taken[i] = less.at(i);
  }
#pragma unroll
  for (int i = 0; i < RUN; ++i) run[i] = run[i] - taken[i];
}

// The best split that a thread has seen.
struct Best {
  u64 key;  // gain, then lane, then side, then bin; no two threads share one that is not 0
  Sums left;
  int bin;
};

// With `keep_derived`, a histogram found by subtraction is stored for the next level.
KERNEL_OF(THREADS, 3)
find_splits(const NodeBatch batch, const LaneTables tables, const FeatureMasks masks, const BestSplits found,
            bool keep_derived) {
  __shared__ u64 warp_bests[THREADS / WARP];
  // Each thread's sums through each of its bins but the last, without which two blocks fit in 64 KiB.
  __shared__ Sums running[RUN - 1][THREADS];
  const double g_unit = batch.scale->gradient_unit, h_unit = batch.scale->hessian_unit;
  const Rules& rules = *batch.rules;
  // Siblings are neighbouring blocks, so the second to read their histogram finds it cached. A
  // node's tiles are far apart, so the later ones know a gain that they must match.
  constexpr int GROUPS = TILE_WIDTH / GROUP_WIDTH;
  int pairs = (batch.most_slots + 1) / 2, pair = blockIdx.x / (2 * GROUPS);
  int slot = batch.first_slot + pair % pairs * 2 + blockIdx.x % 2, group = pair / pairs * GROUPS + blockIdx.x / 2 % GROUPS;
  if (group * GROUP_WIDTH >= tables.lane_count) return;
  int lane = group * GROUP_WIDTH + threadIdx.x % GROUP_WIDTH;
  const Level own_level = *batch.level;
  int feature = lane < tables.lane_count ? tables.features[lane] : -1;
  i64 offset = lane_offset(tables.tile_starts, lane), words_each = histogram_words(tables.tile_starts, tables.lane_count);
  if (slot >= min(own_level.nodes, batch.first_slot + batch.most_slots)) return;
  NodeState& state = batch.states[own_level.first + slot];
  const Sums node = {state.gradient, state.hessian};
  const double g = node.gradient * g_unit, h = node.hessian * h_unit;
  Terms terms = terms_of(rules, state, g, h, 0.0);
  const bool is_light = h < 2.0 * rules.min_child_weight;
  const int count = (feature >= 0) & !is_light ? __ldg(tables.bins + max(feature, 0)) : 0;

  const Lane column = lane_of(batch, state, offset, words_each);
  i64* derived = column.less && keep_derived ? batch.histograms + offset + state.place * words_each : nullptr;
  const bool usable = (feature >= 0) & (tables.category_columns[max(feature, 0)] < 0) &&
                      is_allowed(masks, slot, feature);
  const int direction = !PLAIN && feature >= 0 && rules.clips_weights ? tables.monotone[feature] : 0;
  // Warps whose bins no lane has take no part.
  const int tallest = warp_max(count), live_warps = min((tallest + WARP_BINS - 1) / WARP_BINS, THREADS / WARP);
  if (threadIdx.x / WARP >= live_warps) return;
  Sums present, window, carried = {0, 0};
  if (TALL) {
    Sums own = {0, 0};
#pragma unroll 4
    for (int bin = threadIdx.x / GROUP_WIDTH; bin < count; bin += live_warps * WARP / GROUP_WIDTH) own = own + column.at(bin);
    scan_runs(own, live_warps, window, present);
  }

  Best best = {0};
  float to_match = 0.0f;
  for (int base = 0; base < (TALL ? tallest : 1); base += WINDOW) {
    const int first = base + threadIdx.x / GROUP_WIDTH * RUN;
    Sums run[RUN], own = {0, 0}, before;
    // Other blocks are raising `best`. Any value of it will do, since it only saves work.
    to_match = fmaxf(to_match, key_gain(*(volatile u64*)&state.best));
    load_run(column, first, count, run);
    u32 tried = 0;
#pragma unroll
    for (int i = 0; i < RUN; ++i) {
      if (derived && first + i < count) store(derived + (u64)first * HISTOGRAM_ROW, i, run[i]);
      tried |= (usable & run[i].any()) << i;
      own = own + run[i];
      if (i < RUN - 1) running[i][threadIdx.x] = own;
    }
    scan_runs(own, live_warps, before, window);
    before = before + carried;
    carried = carried + window;
    const Sums missing = node - (TALL ? present : window);

    // Missing values go right of a bin's upper edge, and then left of its lower edge. Of equal gains,
    // the first to go right and the last to go left are kept.
#pragma unroll 1
    for (int default_left = 0; default_left < 2 && __any_sync(ALL_LANES, tried); ++default_left) {
      const Sums added = default_left ? missing : Sums{0, 0};
      const double added_g = added.gradient * g_unit, added_h = added.hessian * h_unit;
      auto left_of = [&](int i) {
        if (i == 0 && default_left) return before;
        return before + (i == RUN - 1 && !default_left ? own : Sums(running[i - default_left][threadIdx.x]));
      };
      terms.bar = bar_of(terms.score, to_match);
      int estimates[RUN];  // with the bin in the low bits
#pragma unroll
      for (int i = 0; i < RUN; ++i) {
        const Sums left = left_of(i);
        int estimate = estimate_of(terms, left.gradient * g_unit + added_g, left.hessian * h_unit + added_h);
        estimates[i] = tried >> i & 1 ? estimate & -RUN | i : NO_ESTIMATE;
      }
      // Threads work out their most promising splits first, which rules most others out.
      for (;;) {
        int top = estimates[0];
#pragma unroll
        for (int i = 1; i < RUN; ++i) top = max(top, estimates[i]);
        const bool tries = may_match(terms, top);
        if (!__any_sync(ALL_LANES, tries)) break;
#pragma unroll
        for (int i = 0; i < RUN; ++i) estimates[i] = estimates[i] == top ? NO_ESTIMATE : estimates[i];
        const Sums left = left_of(top & RUN - 1);
        float gain = tries ? gain_of(terms, left.gradient * g_unit + added_g, left.hessian * h_unit + added_h, direction) : 0.0f;
        const int bin = first + (top & RUN - 1);
        const u64 key = split_key(gain, (lane % GROUP_WIDTH) << 28 | default_left << 27 | (default_left ? count - bin : bin));
        if (gain > 0.0f && key > best.key) best = {key, left + added, bin - default_left};
        to_match = fmaxf(to_match, __int_as_float(warp_max(__float_as_int(gain))));
        terms.bar = bar_of(terms.score, to_match);
      }
      if (!missing.any()) tried = 0;
    }
  }

  const u64 warp_best = warp_max(best.key);
  if (lane_id() == 0) warp_bests[threadIdx.x / WARP] = warp_best;
  __syncthreads();
  if (!best.key || best.key != warp_best) return;
  bool is_beaten = false;
#pragma unroll
  for (int warp = 0; warp < THREADS / WARP; ++warp) is_beaten |= warp < live_warps && warp_bests[warp] > best.key;
  if (is_beaten) return;
  found.candidates[(i64)slot * found.per_node + group] =
      {best.left.gradient, best.left.hessian, best.bin, key_lane(best.key) >> 27 & 1};
  atomicMax(&state.best, split_key(key_gain(best.key), lane));
}
