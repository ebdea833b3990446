// Extremely randomised trees: tries one threshold for each node and numeric feature, drawn evenly
// from those that part the node's rows. Like find_splits, it derives the heavier sibling's histogram.
//
// A block takes one node and one tile. A warp's lanes are the tile's, and the warps stride over bins.
#include "stages/growth/split/gain.cuh"
#include "stages/growth/histogram/lane.cuh"
#include "stages/growth/split/random_choice.cuh"

constexpr int THREADS = 256;
constexpr int WARPS = THREADS / WARP;

// `key` is the tree's. The other arguments are as in find_splits.
KERNEL_OF(THREADS, 4)
find_random_splits(const NodeBatch batch, const LaneTables tables, const FeatureMasks masks, const BestSplits found,
                   bool keep_derived, u64 key, const i64* round) {
  __shared__ Sums presents[WARPS][WARP], lefts[WARPS][WARP];
  __shared__ int lowest[WARPS][WARP], highest[WARPS][WARP];
  const double g_unit = batch.scale->gradient_unit, h_unit = batch.scale->hessian_unit;
  const Rules& rules = *batch.rules;
  int slot = batch.first_slot + blockIdx.x % batch.most_slots, lane = blockIdx.x / batch.most_slots * TILE_WIDTH + lane_id();
  if (slot >= batch.level->nodes) return;
  NodeState& state = batch.states[batch.level->first + slot];
  double g = state.gradient * g_unit, h = state.hessian * h_unit;
  if (h < 2.0 * rules.min_child_weight) return;

  int warp = threadIdx.x / WARP, feature = lane < tables.lane_count ? tables.features[lane] : -1;
  int count = feature < 0 ? 0 : tables.bins[feature];
  i64 offset = lane_offset(tables.tile_starts, lane), words_each = histogram_words(tables.tile_starts, tables.lane_count);
  Lane column = lane_of(batch, state, offset, words_each);
  i64* derived = column.less && keep_derived ? batch.histograms + offset + state.place * words_each : nullptr;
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
  bool usable = choices > 0 && tables.category_columns[feature] < 0 &&
                is_allowed(masks, slot, feature);
  int last = usable ? low + random_choice(key, *round, batch.level->first + slot, feature, choices) : -1;
#pragma unroll 4
  for (int bin = warp; bin <= last; bin += WARPS) left = left + column.at(bin);
  lefts[warp][lane_id()] = left;
  __syncthreads();
  if (warp) return;
  for (int other = 1; other < WARPS; ++other) left = left + lefts[other][lane_id()];

  const Terms terms = terms_of(rules, state, g, h, 0.0);
  auto gain_with = [&](Sums sums) {
    return usable ? gain_of(terms, sums.gradient * g_unit, sums.hessian * h_unit, tables.monotone[feature]) : 0.0f;
  };
  float right_gain = gain_with(left), left_gain = gain_with(left + missing);
  bool default_left = left_gain > right_gain;
  float gain = default_left ? left_gain : right_gain;
  u64 own = gain > 0.0f ? split_key(gain, lane) : 0;
  if (own != warp_max(own) || !own) return;
  if (default_left) left = left + missing;
  found.candidates[(i64)slot * found.per_node + lane / GROUP_WIDTH] = {left.gradient, left.hessian, last, default_left};
  atomicMax(&state.best, own);
}
