// Finds each node's best numeric split, and derives the larger sibling's histogram on the way.
//
// A block takes one node and a group of 8 lanes. Its 256 threads are 32 ranges of bins by those 8
// lanes: each sums its range, learns the sum of the ranges before it, and tries its own bins.
#include "stages/growth/gain.cuh"

constexpr int THREADS = 256;
constexpr int RANGES = THREADS / GROUP_WIDTH;
constexpr int MISSING_LEFT = 1 << 30;  // in a choice's order: these come second, bins descending

struct Sums {
  i64 gradient, hessian;
};

// One lane of a node's histogram: built from rows, or its parent's less its sibling's.
struct Lane {
  const i64* whole;
  const i64* less;

  __device__ Sums at(int bin) const {
    i64 word = (i64)bin * HISTOGRAM_ROW;
    Sums sums = {__ldg(whole + word), __ldg(whole + word + TILE_WIDTH)};
    if (less) {
      sums.gradient -= __ldg(less + word);
      sums.hessian -= __ldg(less + word + TILE_WIDTH);
    }
    return sums;
  }
};

// For this thread's lane, the sums over earlier ranges and over all of them.
HELPER void scan_ranges(Sums own, Sums& before, Sums& all) {
  __shared__ Sums warps[THREADS / WARP][GROUP_WIDTH];
  Sums through = own;
  for (int step = GROUP_WIDTH; step < WARP; step *= 2) {
    i64 gradient = __shfl_up_sync(ALL_LANES, through.gradient, step);
    i64 hessian = __shfl_up_sync(ALL_LANES, through.hessian, step);
    if (lane_id() >= step) through = {through.gradient + gradient, through.hessian + hessian};
  }
  int column = threadIdx.x % GROUP_WIDTH;
  if (lane_id() >= WARP - GROUP_WIDTH) warps[threadIdx.x / WARP][column] = through;
  __syncthreads();
  before = {through.gradient - own.gradient, through.hessian - own.hessian};
  all = {0, 0};
  for (int warp = 0; warp < THREADS / WARP; ++warp) {
    if (warp == threadIdx.x / WARP) before = {before.gradient + all.gradient, before.hessian + all.hessian};
    all = {all.gradient + warps[warp][column].gradient, all.hessian + warps[warp][column].hessian};
  }
}

// `features` gives each lane's feature, or -1.
// `drawn` and `permitted` are optional masks, [slot][feature]; a `drawn_stride` of 0 shares one.
KERNEL_OF(THREADS, 3)
find_splits(const Rules* rule_set, const Scale* scale, const Level* level, int first_slot, int most_slots,
            Bud* buds, int lanes, const int* features, const int* tile_starts, const int* bins,
            const bool* categorical, const int* monotone, const u8* drawn, int drawn_stride,
            const u8* permitted, int feature_count, const i64* parents, i64* histograms,
            bool keep_derived, Candidate* candidates) {
  __shared__ u64 warp_bests[THREADS / WARP];
  const Rules rules = *rule_set;
  const double g_unit = scale->gradient_unit, h_unit = scale->hessian_unit;
  int groups = (lanes + GROUP_WIDTH - 1) / GROUP_WIDTH;
  i64 words_each = (i64)tile_starts[(lanes + TILE_WIDTH - 1) / TILE_WIDTH] * HISTOGRAM_ROW;
  int slots = min(level->nodes - first_slot, most_slots);

  // Siblings are neighbours in this order, so the second to read their histogram finds it cached.
  for (int item = blockIdx.x; item < (slots + 1) / 2 * 2 * groups; item += gridDim.x) {
    int slot = item / (2 * groups) * 2 + item % 2, group = item / 2 % groups;
    if (slot >= slots) continue;
    slot += first_slot;
    Bud* node = buds + level->first + slot;
    Bud bud = {0, node->gradient, node->hessian, 0.0, node->score, node->lower, node->upper};
    double g = bud.gradient * g_unit, h = bud.hessian * h_unit;
    if (h < 2.0 * rules.min_child_weight) continue;

    int lane = group * GROUP_WIDTH + threadIdx.x % GROUP_WIDTH;
    int feature = lane < lanes ? features[lane] : -1;
    int count = feature < 0 ? 0 : bins[feature], each = (count + RANGES - 1) / RANGES;
    int begin = threadIdx.x / GROUP_WIDTH * each, end = min(begin + each, count);
    i64 offset = (i64)tile_starts[lane / TILE_WIDTH] * HISTOGRAM_ROW + lane % TILE_WIDTH;
    i64* own = histograms + (node->place - first_slot) * words_each + offset;
    Lane column = {own, nullptr};
    if (node->sibling >= 0)
      column = {parents + buds[node->parent].place * words_each + offset,
                histograms + node->sibling * words_each + offset};

    Sums range = {0, 0}, left, present;
    for (int first = begin; first < end; first += 4) {
      Sums loaded[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) loaded[i] = first + i < end ? column.at(first + i) : Sums{0, 0};
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        range = {range.gradient + loaded[i].gradient, range.hessian + loaded[i].hessian};
        if (column.less && keep_derived && first + i < end) {
          own[(i64)(first + i) * HISTOGRAM_ROW] = loaded[i].gradient;
          own[(i64)(first + i) * HISTOGRAM_ROW + TILE_WIDTH] = loaded[i].hessian;
        }
      }
    }
    scan_ranges(range, left, present);

    if (feature < 0 || categorical[feature] || (drawn && !drawn[(i64)slot * drawn_stride + feature]) ||
        (permitted && !permitted[(i64)slot * feature_count + feature]))
      end = begin;
    Sums missing = {bud.gradient - present.gradient, bud.hessian - present.hessian}, best_left = {0, 0};
    double missing_g = missing.gradient * g_unit, missing_h = missing.hessian * h_unit;
    double left_g = left.gradient * g_unit, left_h = left.hessian * h_unit;
    int direction = feature >= 0 ? monotone[feature] : 0, best_order = 0;
    float best_gain = 0.0f;
    for (int bin = begin; bin < end; ++bin) {
      Sums sums = column.at(bin);
      if (!(sums.gradient | sums.hessian)) continue;
      if (missing.gradient | missing.hessian) {
        float gain = gain_of(rules, bud, g, h, left_g + missing_g, left_h + missing_h, direction);
        if (gain > best_gain || (gain == best_gain && best_order >= MISSING_LEFT)) {
          best_gain = gain;
          best_order = MISSING_LEFT + (count - bin);
          best_left = {left.gradient + missing.gradient, left.hessian + missing.hessian};
        }
      }
      left = {left.gradient + sums.gradient, left.hessian + sums.hessian};
      left_g = left.gradient * g_unit;
      left_h = left.hessian * h_unit;
      float gain = gain_of(rules, bud, g, h, left_g, left_h, direction);
      if (gain > best_gain || (gain == best_gain && best_order >= MISSING_LEFT)) {
        best_gain = gain;
        best_order = bin;
        best_left = left;
      }
    }

    // Gain, then lane, then side, then bin. No two threads share a non-zero key.
    bool default_left = best_order >= MISSING_LEFT;
    int order = (lane % GROUP_WIDTH) << 28 | default_left << 27 | (best_order & (MISSING_LEFT - 1));
    u64 key = best_gain > 0.0f ? split_key(best_gain, order) : 0, best = warp_max(key);
    if (lane_id() == 0) warp_bests[threadIdx.x / WARP] = best;
    __syncthreads();
    for (int warp = 0; warp < THREADS / WARP; ++warp) best = max(best, warp_bests[warp]);
    if (key && key == best) {
      int bin = default_left ? count - (best_order - MISSING_LEFT) - 1 : best_order;
      candidates[(i64)slot * groups + group] = {best_left.gradient, best_left.hessian, bin, default_left};
      atomicMax(&node->best, split_key(best_gain, lane));
    }
  }
}
