// Extremely randomised trees: tries one threshold for each node and numeric feature, drawn evenly
// from those that part the node's rows. Like find_splits, it derives the heavier sibling's histogram.
//
// A block takes one node and one tile. A warp's lanes are the tile's, and the warps stride over bins.
#include "stages/growth/gain.cuh"
#include "stages/growth/lane.cuh"
#include "stages/growth/random_choice.cuh"

constexpr int THREADS = 256;
constexpr int WARPS = THREADS / WARP;

// `key` is the tree's. The other arguments are as in find_splits.
KERNEL_OF(THREADS, 4)
find_random_splits(const Rules* rule_set, const Scale* scale, const Level* level, int first_slot, int most_slots,
                   NodeState* states, int lanes, const int* features, const int* tile_starts, const int* bins,
                   const int* category_columns, const u8* drawn, int drawn_stride, const u8* permitted,
                   int feature_count, const i64* parents, i64* histograms, Candidate* candidates,
                   int candidates_each, const int* monotone, bool keep_derived, u64 key, const i64* round) {
  __shared__ Sums presents[WARPS][WARP], lefts[WARPS][WARP];
  __shared__ int lowest[WARPS][WARP], highest[WARPS][WARP];
  const double g_unit = scale->gradient_unit, h_unit = scale->hessian_unit;
  const Rules& rules = *rule_set;
  int slot = first_slot + blockIdx.x % most_slots, lane = blockIdx.x / most_slots * TILE_WIDTH + lane_id();
  if (slot >= level->nodes) return;
  NodeState& state = states[level->first + slot];
  double g = state.gradient * g_unit, h = state.hessian * h_unit;
  if (h < 2.0 * rules.min_child_weight) return;

  int warp = threadIdx.x / WARP, feature = lane < lanes ? features[lane] : -1, count = feature < 0 ? 0 : bins[feature];
  i64 offset = lane_offset(tile_starts, lane), words_each = histogram_words(tile_starts, lanes);
  Lane column = lane_of(state, parents + offset, histograms + offset, words_each, first_slot);
  i64* derived = column.less && keep_derived ? histograms + offset + state.place * words_each : nullptr;
  Sums present = {0, 0}, left = {0, 0};
  int low = count, high = -1;
  for (int first = warp; first < count; first += 4 * WARPS) {
    Sums run[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) run[i] = first + i * WARPS < count ? column.at(first + i * WARPS) : Sums{0, 0};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      int bin = first + i * WARPS;
      present = present + run[i];
      if (run[i].any()) low = min(low, bin), high = bin;
      if (derived && bin < count) store(derived, bin, run[i]);
    }
  }
  presents[warp][lane_id()] = present, lowest[warp][lane_id()] = low, highest[warp][lane_id()] = high;
  __syncthreads();
  Sums missing = {state.gradient, state.hessian};
  for (int other = 0; other < WARPS; ++other) {
    missing = missing - presents[other][lane_id()];
    low = min(low, lowest[other][lane_id()]), high = max(high, highest[other][lane_id()]);
  }

  // The highest bin's upper edge parts only the missing values from the rest.
  int choices = high - low + missing.any();
  bool usable = choices > 0 && category_columns[feature] < 0 &&
                is_allowed(drawn, drawn_stride, permitted, feature_count, slot, feature);
  int last = usable ? low + random_choice(key, *round, level->first + slot, feature, choices) : -1;
#pragma unroll 4
  for (int bin = warp; bin <= last; bin += WARPS) left = left + column.at(bin);
  lefts[warp][lane_id()] = left;
  __syncthreads();
  if (warp) return;
  for (int other = 1; other < WARPS; ++other) left = left + lefts[other][lane_id()];

  const Terms terms = terms_of(rules, state, g, h, 0.0);
  auto gain_with = [&](Sums sums) {
    return usable ? gain_of(terms, sums.gradient * g_unit, sums.hessian * h_unit, monotone[feature]) : 0.0f;
  };
  float right_gain = gain_with(left), left_gain = gain_with(left + missing);
  bool default_left = left_gain > right_gain;
  float gain = default_left ? left_gain : right_gain;
  u64 own = gain > 0.0f ? split_key(gain, lane) : 0;
  if (own != warp_max(own) || !own) return;
  if (default_left) left = left + missing;
  candidates[(i64)slot * candidates_each + lane / GROUP_WIDTH] = {left.gradient, left.hessian, last, default_left};
  atomicMax(&state.best, own);
}
