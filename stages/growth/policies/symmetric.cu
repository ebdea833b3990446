// Gives every node of a level one split: the one whose gains, summed over the nodes, are greatest.
//
// Histograms become running sums over bins, which subtract as the plain ones do. A split is a
// feature, a side for missing values and a bin: the last to go left, or the one category to go right.
#include "stages/core/node.cuh"
#include "stages/growth/split/gain.cuh"
#include "stages/growth/histogram/lane.cuh"
#include "stages/growth/split/random_choice.cuh"

constexpr int THREADS = 256;
constexpr int WARPS = THREADS / WARP;

HELPER bool may_split(const Rules& rules, const Scale& scale, const NodeState& state) {
  return state.hessian > 0 && state.hessian * scale.hessian_unit >= 2.0 * rules.min_child_weight;
}

HELPER float gain_in(const Rules& rules, const Scale& scale, const NodeState& state, Sums left, int direction) {
  const Terms terms = terms_of(rules, state, state.gradient * scale.gradient_unit, state.hessian * scale.hessian_unit, 0.0);
  return gain_of(terms, left.gradient * scale.gradient_unit, left.hessian * scale.hessian_unit, direction);
}

HELPER u64 level_key(double gain, int number) { return gain > 0.0 ? split_key((float)fmin(gain, LARGEST_GAIN), number) : 0; }

// What goes left of a split, without the missing values, and those.
HELPER void sides_of(const NodeState& state, Lane running, int bin, int count, bool categorical, Sums& left, Sums& missing) {
  Sums present = running.at(count - 1);
  left = running.at(bin);
  if (categorical) left = present - left + (bin ? running.at(bin - 1) : Sums{0, 0});
  missing = Sums{state.gradient, state.hessian} - present;
}

// A block takes one tile of a node that was built from rows, and each warp a stretch of its bins.
// With `keep_derived`, it also stores the sibling's sums.
KERNEL accumulate_bins(const NodeBatch batch, const LaneTables tables, bool keep_derived) {
  __shared__ Sums stretches[WARPS][WARP];
  int slot = batch.first_slot + blockIdx.x % batch.most_slots, lane = blockIdx.x / batch.most_slots * TILE_WIDTH + lane_id();
  if (slot >= batch.level->nodes) return;
  const NodeState state = batch.states[batch.level->first + slot];
  if (state.sibling >= 0) return;
  int warp = threadIdx.x / WARP;
  int count = lane < tables.lane_count && tables.features[lane] >= 0 ? tables.bins[tables.features[lane]] : 0;
  int each = (count + WARPS - 1) / WARPS, begin = warp * each, end = min(begin + each, count);
  i64 offset = lane_offset(tables.tile_starts, lane), words_each = histogram_words(tables.tile_starts, tables.lane_count);
  i64* own = batch.histograms + offset + (state.place - batch.first_slot) * words_each;
  i64* derived = keep_derived
                 ? batch.histograms + offset + batch.states[batch.level->first + (slot ^ 1)].place * words_each : nullptr;
  const Lane parent = {batch.parents + offset + state.parent_place * words_each, nullptr};
  auto load = [&](int bin) { return Sums{own[bin * HISTOGRAM_ROW], own[bin * HISTOGRAM_ROW + TILE_WIDTH]}; };

  Sums sums = {0, 0};
#pragma unroll 8
  for (int bin = begin; bin < end; ++bin) sums = sums + load(bin);
  stretches[warp][lane_id()] = sums;
  __syncthreads();
  sums = {0, 0};
  for (int other = 0; other < warp; ++other) sums = sums + stretches[other][lane_id()];
  for (int first = begin; first < end; first += 4) {
    Sums run[4], wholes[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      run[i] = first + i < end ? load(first + i) : Sums{0, 0};
      wholes[i] = derived && first + i < end ? parent.at(first + i) : Sums{0, 0};
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (first + i >= end) break;
      sums = sums + run[i];
      store(own, first + i, sums);
      if (derived) store(derived, first + i, wholes[i] - sums);
    }
  }
}

// A thread takes one lane and bin, and adds the nodes' gains in slot order. `totals`, laid out as
// a histogram, carries them from batch to batch, and the last batch raises `best`, whose low word
// numbers the splits by feature, side and bin. With a `round`, a feature tries one random bin.
KERNEL sum_gains(const NodeBatch batch, const LaneTables tables, const FeatureMasks masks, int tallest, double* totals,
                 bool is_last, u64* best, u64 key, const i64* round) {
  const Rules rules = *batch.rules;
  const Scale units = *batch.scale;
  const Level nodes = *batch.level;
  i64 words_each = histogram_words(tables.tile_starts, tables.lane_count);
  u64 highest = 0;
  FOR_EACH_WARP(item, (i64)tallest * ((tables.lane_count + TILE_WIDTH - 1) / TILE_WIDTH)) {
    int lane = item / tallest * TILE_WIDTH + lane_id(), bin = item % tallest;
    int feature = lane < tables.lane_count ? tables.features[lane] : -1;
    if (feature < 0 || bin >= tables.bins[feature] || !is_allowed(masks, 0, feature)) continue;
    int count = tables.bins[feature], direction = tables.monotone[feature];
    bool categorical = tables.category_columns[feature] >= 0;
    if (round && bin != random_choice(key, *round, nodes.first, feature, count - !categorical)) continue;
    i64 offset = lane_offset(tables.tile_starts, lane);
    double* total = totals + offset + (i64)bin * HISTOGRAM_ROW;
    double sums[2] = {batch.first_slot ? total[0] : 0.0, batch.first_slot ? total[TILE_WIDTH] : 0.0};
#pragma unroll 2
    for (int slot = batch.first_slot; slot < min(nodes.nodes, batch.first_slot + batch.most_slots); ++slot) {
      const NodeState& state = batch.states[nodes.first + slot];
      if (!may_split(rules, units, state)) continue;
      Sums left, missing;
      sides_of(state, lane_of(batch, state, offset, words_each), bin, count, categorical, left, missing);
      float gain = gain_in(rules, units, state, left, direction);
      sums[0] += gain;
      sums[1] += missing.any() ? gain_in(rules, units, state, left + missing, direction) : gain;
    }
    for (int side = 0; side < 2; ++side) {
      total[side * TILE_WIDTH] = sums[side];
      highest = max(highest, level_key(sums[side], (int)(2 * tables.cut_starts[feature]) + side * count + bin));
    }
  }
  highest = warp_max(highest);
  if (is_last && highest && lane_id() == 0) atomicMax(best, highest);
}

// The same for a folded feature, whose bins start at `row` and stay plain sums; a thread takes a
// category. Its missing values always go left. With `keep_derived`, it stores what it derives.
KERNEL sum_folded_gains(const NodeBatch batch, const LaneTables tables, const FeatureMasks masks, int feature, int row,
                        bool keep_derived, double* totals, bool is_last, u64* best, u64 key, const i64* round) {
  if (tables.features[feature] != feature) return;
  const Rules rules = *batch.rules;
  int count = tables.cut_starts[feature + 1] - tables.cut_starts[feature];
  i64 words_each = histogram_words(tables.tile_starts, tables.lane_count);
  u64 highest = 0;
  FOR_EACH(code, count) {
    i64 word = (i64)row * HISTOGRAM_ROW + bin_word(code, true);
    double sum = batch.first_slot ? totals[word] : 0.0;
    for (int slot = batch.first_slot; slot < min(batch.level->nodes, batch.first_slot + batch.most_slots); ++slot) {
      const NodeState& state = batch.states[batch.level->first + slot];
      if (!may_split(rules, *batch.scale, state)) continue;
      Lane column = lane_of(batch, state, word, words_each);
      Sums own = column.at(0);
      if (column.less && keep_derived) store(batch.histograms + word + state.place * words_each, 0, own);
      sum += gain_in(rules, *batch.scale, state, Sums{state.gradient, state.hessian} - own, 0);
    }
    totals[word] = sum;
    if (!round || code == random_choice(key, *round, batch.level->first, feature, count))
      highest = max(highest, level_key(sum, (int)(2 * tables.cut_starts[feature] + count + code)));
  }
  highest = warp_max(highest);
  if (is_last && highest && lane_id() == 0 && is_allowed(masks, 0, feature))
    atomicMax(best, highest);
}

// Makes `best` each node's candidate, under the level's gain, and notes the node's own in `gains`.
// Threads stride over slots.
KERNEL offer_split(const NodeBatch batch, const LaneTables tables, const BestSplits found, const u64* best,
                   float* gains) {
  if (!*best) return;
  int number = key_lane(*best), feature = 0;
  for (int high = tables.feature_count - 1; feature < high;) {
    int middle = (feature + high + 1) / 2;
    if (2 * tables.cut_starts[middle] <= number) feature = middle;
    else high = middle - 1;
  }
  int lane = lane_of_feature(tables, feature);
  int count = tables.cut_starts[feature + 1] - tables.cut_starts[feature], column = tables.category_columns[feature];
  int rest = number - (int)(2 * tables.cut_starts[feature]), row = tables.folded_rows[feature];
  int bin = rest % count, default_left = rest / count;
  i64 offset = row < 0 ? lane_offset(tables.tile_starts, lane) : (i64)row * HISTOGRAM_ROW;
  i64 words_each = histogram_words(tables.tile_starts, tables.lane_count);
  FOR_EACH(item, min(batch.level->nodes - batch.first_slot, batch.most_slots)) {
    i64 slot = batch.first_slot + item;
    NodeState& state = batch.states[batch.level->first + slot];
    if (!may_split(*batch.rules, *batch.scale, state)) continue;
    Lane sums = lane_of(batch, state, offset, words_each);
    Sums left, missing = {0, 0};
    if (row < 0) sides_of(state, sums, bin, count, column >= 0, left, missing);
    else left = Sums{state.gradient, state.hessian} - sums.at_word(bin_word(bin, true));
    if (default_left) left = left + missing;
    gains[slot] = gain_in(*batch.rules, *batch.scale, state, left, tables.monotone[feature]);
    found.candidates[slot * found.per_node + (column < 0 ? lane / GROUP_WIDTH : column)] =
        {left.gradient, left.hessian, bin, default_left};
    state.best = split_key(key_gain(*best), lane);
    if (column < 0) continue;
    u32* set = found.sets + ((slot + 1) * found.sets_per_node - (found.per_node - column)) * found.set_words;
    for (int word = 0; word < found.set_words; ++word) set[word] = word == bin / 32 ? 1u << bin % 32 : 0;
  }
}

// After expand_level. Where a node gained nothing, or the rules forbade its split, its children
// take its value. Threads stride over slots.
KERNEL inherit_values(const Rules* rules, const Scale* scale, const Level* level, const float* gains,
                 const int* monotone, NodeState* states, Node* nodes) {
  FOR_EACH(slot, level->nodes) {
    Node& node = nodes[level->first + slot];
    if (node.feature < 0) continue;
    node.gain = gains[slot];
    if (node.gain > 0.0f) continue;
    const NodeState& state = states[level->first + slot];
    for (int side = 0; side < 2; ++side) {
      NodeState& child = states[node.left + side];
      int direction = side ? -monotone[node.feature] : monotone[node.feature];
      child.weight = state.weight;
      child.score = score_of(*rules, child.gradient * scale->gradient_unit, child.hessian * scale->hessian_unit, state.weight);
      child.lower = direction < 0 ? state.weight : state.lower;
      child.upper = direction > 0 ? state.weight : state.upper;
      nodes[node.left + side].value = node.value;
    }
  }
}
