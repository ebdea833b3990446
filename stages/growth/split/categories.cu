// Finds each node's best categorical split. A block takes one node and one categorical feature.
//
// Categories are ordered by weight, then code. Only a few at each end of that order are ever tried,
// so they are picked out, BATCH at a time, and the rest are never sorted. The set that is stored goes
// right. This kernel also derives the histograms of folded features, which find_splits never reads.
#include "stages/core/backend/numeric.cuh"
#include "stages/growth/split/gain.cuh"
#include "stages/growth/histogram/lane.cuh"
#include "stages/growth/split/random_choice.cuh"

constexpr int THREADS = 256;
constexpr int BATCH = THREADS / 2;
constexpr i64 AFTER_ALL = 0x7fffffffffffffffll;
constexpr int RARE = 0x7ffffffe;  // stands for a weight, and is last from either end

// Fills `sorted` with the `wanted` least keys above `last`.
//
// The least keys of the threads give a bound that about `wanted` keys are within. Those are gathered
// and ranked. If they are too many to hold, the ones that fitted give a tighter bound.
template <typename KeyOf>
HELPER void pick_least(KeyOf key_of, int count, i64 last, int wanted, i64* sorted) {
  __shared__ i64 held[THREADS];
  __shared__ int found;
  i64 own = AFTER_ALL;
#pragma unroll 8
  for (int code = threadIdx.x; code < count; code += THREADS) {
    i64 key = key_of(code);
    if (key > last && key < own) own = key;
  }
  for (int among = count;;) {
    __syncthreads();
    held[threadIdx.x] = own;
    if (threadIdx.x == 0) found = 0, sorted[wanted - 1] = AFTER_ALL;
    __syncthreads();
    if (own != AFTER_ALL) {
      int rank = 0;
      for (int other = 0; other < min(among, THREADS); ++other) rank += held[other] < own;
      if (rank < wanted) sorted[rank] = own;
    }
    __syncthreads();
    if (among <= THREADS) return;
    const i64 bound = sorted[wanted - 1];
#pragma unroll 8
    for (int code = threadIdx.x; code < count; code += THREADS) {
      i64 key = key_of(code);
      if (key <= last || key > bound) continue;
      int place = atomicAdd(&found, 1);
      if (place < THREADS) held[place] = key;
    }
    __syncthreads();
    among = found;
    own = threadIdx.x < among ? held[threadIdx.x] : AFTER_ALL;
  }
}

// The sums through this thread, and over the block.
HELPER Sums sums_through(Sums own, Sums& all) {
  return own + Sums{block_prefix(own.gradient, all.gradient), block_prefix(own.hessian, all.hessian)};
}

// `categorical` lists the features. Their candidates follow the numeric groups', in that order.
// `all_weights` is scratch, [block][32 * set_words]. With a `round`, one random number of categories
// is tried. `keep_derived` is as in find_splits.
KERNEL_OF(THREADS, 2)
find_category_splits(const NodeBatch batch, const LaneTables tables, const FeatureMasks masks, const BestSplits found,
                     const int* categorical, bool keep_derived, int* all_weights, i64 all_rows, u64 random_key,
                     const i64* round) {
  __shared__ i64 sorted[BATCH], chosen[3];
  __shared__ u64 block_best;
  const Rules& rules = *batch.rules;
  const double g_unit = batch.scale->gradient_unit, h_unit = batch.scale->hessian_unit;
  const i64 words_each = histogram_words(tables.tile_starts, tables.lane_count);
  const double least_hessian = rules.rare_rows * ((double)batch.states[0].hessian / (double)all_rows);
  int* weights = all_weights + (i64)blockIdx.x * found.set_words * WARP;  // a thread reads only what it wrote
  const i64 slots = min(batch.level->nodes - batch.first_slot, batch.most_slots);
  for (i64 item = blockIdx.x; item < slots * found.sets_per_node; item += gridDim.x) {
    int slot = batch.first_slot + item / found.sets_per_node, feature = categorical[item % found.sets_per_node];
    int count = tables.cut_starts[feature + 1] - tables.cut_starts[feature];
    int lane = lane_of_feature(tables, feature);
    NodeState& state = batch.states[batch.level->first + slot];
    if (tables.features[lane] != feature || state.hessian * h_unit < 2.0 * rules.min_child_weight) continue;
    const bool folded = tables.folded_rows[feature] >= 0, one_hot = count < rules.max_cat_to_onehot;
    i64 offset = folded ? (i64)tables.folded_rows[feature] * HISTOGRAM_ROW : lane_offset(tables.tile_starts, lane);
    Lane column = lane_of(batch, state, offset, words_each);
    i64* derived = folded && column.less && keep_derived ? batch.histograms + offset + state.place * words_each : nullptr;
    auto sums_of = [&](int code) { return column.at_word(bin_word(code, folded)); };

    Sums present = {0, 0};
    int rare = 0;
#pragma unroll 4
    for (int code = threadIdx.x; code < count; code += THREADS) {
      Sums sums = sums_of(code);
      present = present + sums;
      if (derived) {
        derived[bin_word(code, true)] = sums.gradient;
        derived[bin_word(code, true) + TILE_WIDTH] = sums.hessian;
      }
      double weight = weight_of(rules, sums.gradient * g_unit, sums.hessian * h_unit, -UNBOUNDED, UNBOUNDED);
      if (rules.cat_smooth > 0.0) weight = -(sums.gradient * g_unit) / (sums.hessian * h_unit + rules.cat_smooth);
      bool is_rare = (double)sums.hessian < least_hessian;
      rare += is_rare;
      weights[code] = one_hot ? 0 : is_rare ? RARE : ordered_key(to_float(weight));
    }
    if (!is_allowed(masks, slot, feature)) continue;
    auto key_of = [&](int code, int sign) { return (weights[code] == RARE ? sign * RARE : weights[code]) * (1ll << 32) + code; };
    if (least_hessian > 0.0) block_prefix(rare, rare);
    const int steps = one_hot ? 0 : min(min(count, rules.max_cat_threshold) - 1, count - rare);
    const int only = round ? random_choice(random_key, *round, batch.level->first + slot, feature, one_hot ? count : steps) : -1;

    Terms terms = terms_of(rules, state, state.gradient * g_unit, state.hessian * h_unit, 0.0);
    if (!one_hot) terms.rules.reg_lambda += rules.cat_l2;
    const Sums total = {state.gradient, state.hessian};
    u64 best_key = 0;
    Candidate best = {};
    i64 lowest = 0, highest = 0;  // the keys that go right
    // Of equal gains, the lower `turn` wins.
    auto attempt = [&](int turn, Sums left, bool default_left, i64 from, i64 to) {
      float gain = gain_of(terms, left.gradient * g_unit, left.hessian * h_unit, 0);
      if (gain == 0.0f || split_key(gain, turn) < best_key) return;
      best_key = split_key(gain, turn), lowest = from, highest = to;
      best = {left.gradient, left.hessian, 0, default_left};
    };
    if (one_hot) {
      sums_through(present, present);
      for (int code = threadIdx.x; code < count; code += THREADS) {
        if (round && code != only) continue;
        attempt(2 * code, total - sums_of(code), true, code, code);
        attempt(2 * code + 1, present - sums_of(code), false, code, code);
      }
    }
    for (int sign = 1; sign >= -1; sign -= 2) {
      Sums earlier = {0, 0}, added;
      for (int done = 0; done < steps; done += BATCH, earlier = earlier + added) {
        int wanted = min(steps - done, BATCH), step = done + threadIdx.x;
        pick_least([&](int code) { return sign * key_of(code, sign); }, count, done ? sorted[BATCH - 1] : -AFTER_ALL,
                   wanted, sorted);
        i64 key = threadIdx.x < wanted ? sign * sorted[threadIdx.x] : 0;
        Sums picked = earlier + sums_through(threadIdx.x < wanted ? sums_of((int)key) : Sums{0, 0}, added);
        if (threadIdx.x >= wanted || (round && step != only)) continue;
        if (sign > 0) attempt(step, total - picked, true, -AFTER_ALL, key);
        else attempt(steps + step, picked, false, -AFTER_ALL, key - 1);
      }
    }

    __syncthreads();
    if (threadIdx.x == 0) block_best = 0;
    __syncthreads();
    u64 warp_best = warp_max(best_key);
    if (lane_id() == 0) atomicMax(&block_best, warp_best);
    __syncthreads();
    if (!block_best) continue;
    if (best_key == block_best) {
      chosen[0] = lowest, chosen[1] = highest, chosen[2] = best.default_left ? 1 : -1;
      found.candidates[(i64)slot * found.per_node + tables.category_columns[feature]] = best;
      atomicMax(&state.best, split_key(key_gain(best_key), lane));
    }
    __syncthreads();
    u32* set = found.sets + item % found.sets_per_node * found.set_words + (i64)slot * found.sets_per_node * found.set_words;
#pragma unroll 4
    for (int code = threadIdx.x; code - lane_id() < count; code += THREADS) {
      i64 key = code < count ? key_of(code, (int)chosen[2]) : AFTER_ALL;
      u32 word = __ballot_sync(ALL_LANES, key >= chosen[0] && key <= chosen[1]);
      if (lane_id() == 0) set[code / WARP] = word;
    }
  }
}
