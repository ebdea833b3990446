// Finds each node's best numeric split, and derives the larger sibling's histogram on the way.
//
// A block takes one node and a group of 8 lanes. Its 256 threads are 32 runs of 8 bins by those 8
// lanes: each loads its run, learns the sum of the runs before it, and tries its own bins. Features
// of more than 256 bins take several such windows.
#include "stages/growth/gain.cuh"
#include "stages/growth/lane.cuh"

#ifndef TALL
#define TALL 0  // whether any feature needs more than one window
#endif

constexpr int THREADS = 256;
constexpr int RUN = 8;
constexpr int WINDOW = THREADS / GROUP_WIDTH * RUN;

// For this thread's lane, the sums over earlier runs and over all of them.
HELPER void scan_runs(Sums own, Sums& before, Sums& all) {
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
    all = all + warps[warp][column];
  }
}

// `features` gives each lane's feature, or -1. `category_columns` is -1 for a numeric feature.
// `drawn` and `permitted` are optional masks, [slot][feature]; a `drawn_stride` of 0 shares one.
KERNEL_OF(THREADS, 3)
find_splits(const Rules* rule_set, const Scale* scale, const Level* level, int first_slot, int most_slots,
            NodeState* states, int lanes, const int* features, const int* tile_starts, const int* bins,
            const int* category_columns, const u8* drawn, int drawn_stride, const u8* permitted,
            int feature_count, const i64* parents, i64* histograms, Candidate* candidates,
            int candidates_each, const int* monotone, bool keep_derived) {
  __shared__ u64 warp_bests[THREADS / WARP];
  const double g_unit = scale->gradient_unit, h_unit = scale->hessian_unit;
  const Rules& rules = *rule_set;
  // Siblings are neighbouring blocks, so the second to read their histogram finds it cached. A
  // node's tiles are far apart, so the later ones know a gain that they must match.
  constexpr int GROUPS = TILE_WIDTH / GROUP_WIDTH;
  int pairs = (most_slots + 1) / 2, pair = blockIdx.x / (2 * GROUPS);
  int slot = first_slot + pair % pairs * 2 + blockIdx.x % 2, group = pair / pairs * GROUPS + blockIdx.x / 2 % GROUPS;
  if (group * GROUP_WIDTH >= lanes) return;
  int lane = group * GROUP_WIDTH + threadIdx.x % GROUP_WIDTH;
  int feature = lane < lanes ? features[lane] : -1, count = feature < 0 ? 0 : bins[feature];
  i64 offset = lane_offset(tile_starts, lane), words_each = histogram_words(tile_starts, lanes);
  if (slot >= min(level->nodes, first_slot + most_slots)) return;
  NodeState& state = states[level->first + slot];
  double g = state.gradient * g_unit, h = state.hessian * h_unit;
  if (h < 2.0 * rules.min_child_weight) return;

  Lane column = lane_of(state, parents + offset, histograms + offset, words_each, first_slot);
  i64* derived = column.less && keep_derived ? histograms + offset + state.place * words_each : nullptr;
  bool usable = feature >= 0 && category_columns[feature] < 0 &&
                is_allowed(drawn, drawn_stride, permitted, feature_count, slot, feature);
  int direction = feature >= 0 && rules.clips_weights ? monotone[feature] : 0;
  int first_bin = threadIdx.x / GROUP_WIDTH * RUN, tallest = 1;
  Sums present, left, window, carried = {0, 0};
  if (TALL) {
    tallest = tile_starts[lane / TILE_WIDTH + 1] - tile_starts[lane / TILE_WIDTH];
    Sums own = {0, 0};
    for (int bin = threadIdx.x / GROUP_WIDTH; bin < count; bin += THREADS / GROUP_WIDTH) own = own + column.at(bin);
    scan_runs(own, left, present);
  }

  // Missing values go right of a bin's upper edge, or left of its lower edge. Of equal gains, the
  // first to go right and the last to go left are kept.
  float right_gain = 0.0f, left_gain = 0.0f;
  int right_bin = 0, left_bin = 0;
  Sums right_sums = {0, 0}, left_sums = {0, 0}, missing;
  // Other blocks are raising `best`. Any value of it will do, since it only saves work.
  const Terms terms = terms_of(rules, state, g, h, key_gain(*(volatile u64*)&state.best));
  for (int base = 0; base < tallest; base += WINDOW) {
    int first = base + first_bin;
    Sums run[RUN], own = {0, 0};
#pragma unroll
    for (int i = 0; i < RUN; ++i) run[i] = first + i < count ? column.at(first + i) : Sums{0, 0};
#pragma unroll
    for (int i = 0; i < RUN; ++i) {
      own = own + run[i];
      if (derived && first + i < count) {
        derived[(first + i) * HISTOGRAM_ROW] = run[i].gradient;
        derived[(first + i) * HISTOGRAM_ROW + TILE_WIDTH] = run[i].hessian;
      }
    }
    scan_runs(own, left, window);
    left = left + carried;
    carried = carried + window;
    missing = Sums{state.gradient, state.hessian} - (TALL ? present : window);
    if (!usable) continue;
    double missing_g = missing.gradient * g_unit, missing_h = missing.hessian * h_unit;
    double left_g = left.gradient * g_unit, left_h = left.hessian * h_unit;
#pragma unroll
    for (int i = 0; i < RUN; ++i) {
      if (!run[i].any()) continue;
      if (missing.any()) {
        float gain = gain_of(terms, left_g + missing_g, left_h + missing_h, direction);
        if (gain >= left_gain) left_gain = gain, left_bin = first + i, left_sums = left;
      }
      left = left + run[i];
      left_g = left.gradient * g_unit;
      left_h = left.hessian * h_unit;
      float gain = gain_of(terms, left_g, left_h, direction);
      if (gain > right_gain) right_gain = gain, right_bin = first + i, right_sums = left;
    }
  }

  // Gain, then lane, then side, then bin. No two threads share a non-zero key.
  bool default_left = left_gain > right_gain;
  float gain = default_left ? left_gain : right_gain;
  int order = (lane % GROUP_WIDTH) << 28 | default_left << 27 | (default_left ? count - left_bin : right_bin);
  u64 key = gain > 0.0f ? split_key(gain, order) : 0, best = warp_max(key);
  if (lane_id() == 0) warp_bests[threadIdx.x / WARP] = best;
  __syncthreads();
  if (!key || key != best) return;
  for (int warp = 0; warp < THREADS / WARP; ++warp)
    if (warp_bests[warp] > key) return;
  Sums sums = default_left ? left_sums + missing : right_sums;
  candidates[(i64)slot * candidates_each + group] = {sums.gradient, sums.hessian,
                                                     default_left ? left_bin - 1 : right_bin, default_left};
  atomicMax(&state.best, split_key(gain, lane));
}
