// Finds each node's best categorical split. A warp takes one node and one categorical feature.
//
// Only a few categories at each end of the order of weights are ever tried, so they are picked out
// one at a time rather than sorted. The set that is stored goes right.
#include "stages/backend/numeric.cuh"
#include "stages/growth/gain.cuh"
#include "stages/growth/lane.cuh"

constexpr i64 BEFORE_ALL = -0x7fffffffffffffffll;

// `categorical` lists the features. Their candidates follow the numeric groups', in that order,
// and `sets` is [slot][listed feature][set_words]. Other arguments are as in find_splits.
KERNEL find_category_splits(const Rules* rule_set, const Scale* scale, const Level* level, int first_slot,
                            int most_slots, Bud* buds, int lanes, const int* features, const int* tile_starts,
                            const int* bins, const int* category_columns, const u8* drawn, int drawn_stride,
                            const u8* permitted, int feature_count, const i64* parents, const i64* histograms,
                            Candidate* candidates, int candidates_each, const int* categorical,
                            int listed, u32* sets, int set_words) {
  const Rules& rules = *rule_set;
  const double g_unit = scale->gradient_unit, h_unit = scale->hessian_unit;
  FOR_EACH_WARP(item, (i64)min(level->nodes - first_slot, most_slots) * listed) {
    int slot = first_slot + item / listed, feature = categorical[item % listed], count = bins[feature];
    int lane = lanes == feature_count ? feature : first_not_below(features, lanes, feature);
    Bud& bud = buds[level->first + slot];
    if (features[lane] != feature || bud.hessian * h_unit < 2.0 * rules.min_child_weight ||
        !is_allowed(drawn, drawn_stride, permitted, feature_count, slot, feature))
      continue;
    i64 offset = lane_offset(tile_starts, lane);
    Lane column = lane_of(bud, parents + offset, histograms + offset, histogram_words(tile_starts, lanes), first_slot);
    const Terms terms = terms_of(rules, bud, bud.gradient * g_unit, bud.hessian * h_unit, 0.0);
    const Sums total = {bud.gradient, bud.hessian};
    bool one_hot = count < rules.max_cat_to_onehot;
    // By weight, then code; or by code alone for single categories.
    auto key_of = [&](int code) {
      Sums sums = column.at(code);
      double weight = weight_of(rules, sums.gradient * g_unit, sums.hessian * h_unit, -UNBOUNDED, UNBOUNDED);
      return (one_hot ? 0 : ordered_key(to_float(weight))) * (1ll << 32) + code;
    };

    float best_gain = 0.0f;
    Candidate best = {};
    i64 lowest = 0, highest = 0;  // the keys that go right
    auto attempt = [&](Sums left, bool default_left, i64 from, i64 to) {
      float gain = gain_of(terms, left.gradient * g_unit, left.hessian * h_unit, 0);
      if (gain <= best_gain) return;
      best_gain = gain, lowest = from, highest = to;
      best = {left.gradient, left.hessian, 0, default_left};
    };
    if (one_hot) {
      Sums present = {0, 0};
      for (int code = 0; code < count; ++code) present = present + column.at(code);
      for (int code = 0; code < count; ++code) {
        attempt(total - column.at(code), true, code, code);
        attempt(present - column.at(code), false, code, code);
      }
    } else {
      for (int sign = 1; sign >= -1; sign -= 2) {
        Sums picked = {0, 0};
        i64 last = BEFORE_ALL;
        for (int step = 1; step < min(count, rules.max_cat_threshold); ++step) {
          i64 next = -BEFORE_ALL;
          for (int code = lane_id(); code < count; code += WARP) {
            i64 key = sign * key_of(code);
            if (key > last && key < next) next = key;
          }
          last = -warp_max(-next);
          picked = picked + column.at((int)(sign * last));
          if (sign > 0) attempt(total - picked, true, BEFORE_ALL, last);
          else attempt(picked, false, BEFORE_ALL, -last - 1);
        }
      }
    }
    if (best_gain == 0.0f) continue;

    u32* set = sets + ((i64)slot * listed + item % listed) * set_words;
    for (int base = 0; base < count; base += WARP) {
      int code = base + lane_id();
      u32 word = __ballot_sync(ALL_LANES, code < count && key_of(code) >= lowest && key_of(code) <= highest);
      if (lane_id() == 0) set[base / WARP] = word;
    }
    if (lane_id() == 0) {
      candidates[(i64)slot * candidates_each + category_columns[feature]] = best;
      atomicMax(&bud.best, split_key(best_gain, lane));
    }
  }
}
