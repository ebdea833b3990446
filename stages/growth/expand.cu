// Plants the root, and turns each level's best candidates into the next level.
#include "stages/core/backend/numeric.cuh"
#include "stages/growth/split/gain.cuh"
#include "stages/growth/partition/lists.cuh"
#include "stages/core/node.cuh"

constexpr float LARGEST_FLOAT = 3.4028234663852886e38f;
constexpr int WARP_SLOTS = WARP / 2;

// Lets a node be stored 16 bytes at a time.
struct alignas(16) WholeNode {
  Node node;
};

HELPER void init_node(const Rules& rules, const Scale& scale, i64 gradient, i64 hessian, int parent,
                   int parent_place, double lower, double upper, NodeState& state, Node& node) {
  double g = gradient * scale.gradient_unit, h = hessian * scale.hessian_unit;
  double weight = weight_of(rules, g, h, lower, upper);
  state = {0, gradient, hessian, weight, score_of(rules, g, h, weight), lower, upper, parent, 0, -1, parent_place, 0};
  node = {-1, -1, 0.0f, to_float(rules.learning_rate * weight), 0.0f, to_float(h), 0, 0, 0};
}

// The value of a child of a split on a set of categories.
HELPER void shrink_for_sets(Rules rules, const Scale& scale, const NodeState& state, Node& node) {
  rules.reg_lambda += rules.cat_l2;
  double g = state.gradient * scale.gradient_unit, h = state.hessian * scale.hessian_unit;
  node.value = to_float(rules.learning_rate * weight_of(rules, g, h, state.lower, state.upper));
}

// Under `best_first`, only states whose turn comes within max_leaves split; see lossguide.cu.
HELPER bool wants_split(const Rules& rules, bool best_first, const NodeState& state) {
  return (state.best != 0) & (key_gain(state.best) >= rules.min_split_loss) &
         (!best_first || state.turn < rules.max_leaves - 1);
}

// Also resets the sums that the next tree's quantising adds to.
KERNEL start_root(const Rules* rules, const Scale* scale, int* peaks, i64* spread, i64* totals,
                  Level* level, NodeState* states, Node* nodes, int* size) {
  init_node(*rules, *scale, totals[0], totals[1], -1, 0, -UNBOUNDED, UNBOUNDED, states[0], nodes[0]);
  *level = {0, 1};
  *size = scale->finite;
  peaks[0] = peaks[1] = 0;
  spread[0] = spread[1] = spread[2] = spread[3] = 0;
  totals[0] = totals[1] = 0;
}

// Writes levels[1] from levels[0], the routes to it, and its empty lists. Each of its nodes becomes a
// job, or with `derived_from` each pair's lighter one, and the other's histogram goes that many
// places further on. The first warp of a block takes 16 slots at a time, and a lane one child.
// The other warps zero a histogram for each split there can be, up to `most_jobs`.
KERNEL_OF(256, 2)
expand_level(const LaneTables tables, const BestSplits found, const NextLevel below, const Rules* rule_set,
             const Scale* scale_set, Level* levels, bool best_first, u32* categories, const float* cut_values,
             const float* min_values, NodeState* states, Node* nodes, int* size, const List* lists) {
  const Level level = levels[0];
  if (threadIdx.x >= WARP) {
    const i64 pairs = min(level.nodes, below.most_jobs) * below.words_each / 2, each = blockDim.x - WARP;
    for (i64 pair = blockIdx.x * each + threadIdx.x - WARP; pair < pairs; pair += gridDim.x * each)
      ((uint4*)below.histograms)[pair] = make_uint4(0, 0, 0, 0);
    return;
  }
  const Rules rules = *rule_set;
  const Scale scale = *scale_set;
  const int first_child = level.first + level.nodes, side = lane_id() % 2;
  const int most_splits = rules.max_leaves && !best_first ? rules.max_leaves - (first_child + 1) / 2 : level.nodes;
  int counted = 0, earlier = 0;
  for (int base = blockIdx.x * WARP_SLOTS; base < max(level.nodes, 1); base += gridDim.x * WARP_SLOTS) {
    const int slot = base + lane_id() / 2, id = level.first + slot;
    const NodeState state = slot < level.nodes ? states[id] : NodeState{};
#pragma unroll 4
    for (int other = counted + lane_id(); other < base; other += WARP)
      earlier += wants_split(rules, best_first, states[level.first + other]);
    counted = base;
    const bool wants = wants_split(rules, best_first, state);
    const u32 wishes = __ballot_sync(ALL_LANES, wants && side);
    const int before = warp_sum(earlier), pair = before + __popc(wishes & (1u << lane_id()) - 1);
    if (base + WARP_SLOTS >= level.nodes && !lane_id()) {
      int splits = min(before + __popc(wishes), most_splits);
      levels[1] = {first_child, 2 * splits};
      *below.job_count = below.derived_from ? splits : 2 * splits;
      if (splits) *size = first_child + 2 * splits;
    }

    const u32 splitting = __ballot_sync(ALL_LANES, wants && pair < most_splits);
    Route route = {-1, 0, 0};
    int column = -1, words = 0;
    if (splitting >> lane_id() & 1) {
      const int lane = key_lane(state.best), feature = tables.features[lane], left = first_child + 2 * pair;
      const Candidate* offered = found.candidates + (i64)slot * found.per_node;
      Candidate split = offered[lane / GROUP_WIDTH];
      const List first_list = empty_list(lists, state, false), second_list = empty_list(lists, state, true);
      const i64 first_cut = tables.cut_starts[feature];
      const int bins = tables.cut_starts[feature + 1] - first_cut, direction = tables.monotone[feature];
      float threshold = 0.0f;
      column = tables.category_columns[feature];
      if (column >= 0) {
        split = offered[column];
        split.bin = left / 2 * found.set_words;
        words = (bins + 31) / 32;
      } else {
        threshold = split.bin < 0 ? min_values[feature] : cut_values[first_cut + split.bin];
        // No cut lies above the largest float, so such values part from missing ones the other way round.
        if (split.bin + 1 == bins && threshold == LARGEST_FLOAT) {
          split = {state.gradient - split.left_gradient, state.hessian - split.left_hessian, -1, true};
          threshold = min_values[feature];
        }
      }
      const bool right_is_lighter = state.hessian - split.left_hessian < split.left_hessian;
      route = {feature, split.bin, (u32)pair << FLAG_BITS | (right_is_lighter ? RIGHT_IS_LIGHTER : 0) |
                                       (split.default_left ? 0 : MISSING_GOES_RIGHT) | (column < 0 ? 0 : CATEGORICAL)};

      NodeState child;
      WholeNode leaf;
      init_node(rules, scale, side ? state.gradient - split.left_gradient : split.left_gradient,
             side ? state.hessian - split.left_hessian : split.left_hessian, id, state.place, state.lower,
             state.upper, child, leaf.node);
      if (column >= 0 && rules.cat_l2 > 0.0 && bins >= rules.max_cat_to_onehot) shrink_for_sets(rules, scale, child, leaf.node);
      const double middle = (child.weight + __shfl_xor_sync(splitting, child.weight, 1)) * 0.5;
      if (side ? direction < 0 : direction > 0) child.upper = middle;
      if (side ? direction > 0 : direction < 0) child.lower = middle;
      const bool is_second = below.derived_from ? side != right_is_lighter : side;
      child.place = below.derived_from ? pair + is_second * below.derived_from : 2 * pair + side;
      if (below.derived_from && is_second) child.sibling = pair;
      states[left + side] = child;
      ((WholeNode*)nodes)[left + side] = leaf;
      below.lists[child.place] = is_second ? second_list : first_list;
      if (side) {
        Node& node = nodes[id];
        node.feature = feature;
        node.left = left;
        node.threshold = threshold;
        node.gain = key_gain(state.best);
        node.category_start = column < 0 ? 0 : split.bin;
        node.category_words = words;
        node.default_left = split.default_left;
      }
    }
    if (slot < level.nodes && !side) below.routes[slot] = route;

    // The whole warp copies each chosen set.
    for (u32 owners = __ballot_sync(ALL_LANES, column >= 0 && side); owners; owners &= owners - 1) {
      const int owner = __ffs(owners) - 1, count = __shfl_sync(ALL_LANES, words, owner);
      const int from_end = found.per_node - __shfl_sync(ALL_LANES, column, owner);
      const u32* set = found.sets + ((i64)(base + owner / 2 + 1) * found.sets_per_node - from_end) * found.set_words;
      u32* copy = categories + __shfl_sync(ALL_LANES, route.bin, owner);
#pragma unroll 8
      for (int word = lane_id(); word < count; word += WARP) copy[word] = __ldg(set + word);
    }
  }
}
