// Plants the root, and turns each level's best candidates into the next level.
// One block does that, and its threads stride over the level's slots.
#include "stages/core/backend/numeric.cuh"
#include "stages/growth/gain.cuh"
#include "stages/core/node.cuh"

constexpr float LARGEST_FLOAT = 3.4028234663852886e38f;

HELPER void sprout(const Rules& rules, const Scale& scale, i64 gradient, i64 hessian, int parent,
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

// Also resets the sums that the next tree's quantising adds to.
KERNEL start_root(const Rules* rules, const Scale* scale, int* peaks, i64* spread, i64* totals,
                  Level* level, NodeState* states, Node* nodes, int* size) {
  sprout(*rules, *scale, totals[0], totals[1], -1, 0, -UNBOUNDED, UNBOUNDED, states[0], nodes[0]);
  *level = {0, 1};
  *size = scale->finite;
  peaks[0] = peaks[1] = 0;
  spread[0] = spread[1] = spread[2] = spread[3] = 0;
  totals[0] = totals[1] = 0;
}

// Writes levels[1] from levels[0], the routes to it, and zero counts for its rows.
// Under `best_first`, only states whose turn comes within max_leaves split; see lossguide.cu.
// Meanwhile the other blocks zero a histogram for each split there can be, up to `most_jobs`.
KERNEL_OF(1024, 1)
expand_level(const Rules* rule_set, const Scale* scale, Level* levels, bool best_first,
             const Candidate* candidates, int candidates_each, const int* category_columns, const u32* sets,
             int listed, int set_words, u32* categories, const int* features, const int* monotone,
             const i64* cut_starts, const float* cut_values, const float* min_values, NodeState* states,
             Node* nodes, int* size, Route* routes, int* counts, i64* next_histograms, i64 words_each,
             int most_jobs) {
  const Level level = levels[0];
  if (blockIdx.x) {
    i64 pairs = min(level.nodes, most_jobs) * words_each / 2;
    for (i64 pair = thread_id() - blockDim.x; pair < pairs; pair += thread_count() - blockDim.x)
      ((uint4*)next_histograms)[pair] = make_uint4(0, 0, 0, 0);
    return;
  }
  const Rules rules = *rule_set;
  int first_child = level.first + level.nodes, splits = 0;
  int most_splits = rules.max_leaves && !best_first ? rules.max_leaves - (first_child + 1) / 2 : level.nodes;
  for (int base = 0; base < level.nodes; base += blockDim.x) {
    int slot = base + threadIdx.x, id = level.first + slot, wishes;
    NodeState state = slot < level.nodes ? states[id] : NodeState{};
    bool wants = state.best && key_gain(state.best) >= rules.min_split_loss &&
                 (!best_first || state.turn < rules.max_leaves - 1);
    int pair = splits + block_prefix((int)wants, wishes);
    splits += wishes;
    if (!wants || pair >= most_splits) {
      if (slot < level.nodes) routes[slot] = {-1, 0, 0, 0, 0};
      continue;
    }
    int lane = key_lane(state.best), feature = features[lane], left = first_child + 2 * pair;
    int column = category_columns[feature];
    Candidate split = candidates[(i64)slot * candidates_each + (column < 0 ? lane / GROUP_WIDTH : column)];
    Node& node = nodes[id];
    node.feature = feature;
    node.left = left;
    if (column < 0) {
      // No cut lies above the largest float, so such values part from missing ones the other way round.
      if (split.bin + 1 == cut_starts[feature + 1] - cut_starts[feature] &&
          cut_values[cut_starts[feature] + split.bin] == LARGEST_FLOAT)
        split = {state.gradient - split.left_gradient, state.hessian - split.left_hessian, -1, true};
      node.threshold = split.bin < 0 ? min_values[feature] : cut_values[cut_starts[feature] + split.bin];
    } else {
      node.category_start = split.bin = left / 2 * set_words;
      node.category_words = (cut_starts[feature + 1] - cut_starts[feature] + 31) / 32;
    }
    node.gain = key_gain(state.best);
    node.default_left = split.default_left;
    routes[slot] = {feature, split.bin, left, (short)split.default_left, column >= 0};
    counts[2 * pair] = counts[2 * pair + 1] = 0;

    NodeState low, high;
    sprout(rules, *scale, split.left_gradient, split.left_hessian, id, state.place, state.lower, state.upper,
           low, nodes[left]);
    sprout(rules, *scale, state.gradient - split.left_gradient, state.hessian - split.left_hessian, id,
           state.place, state.lower, state.upper, high, nodes[left + 1]);
    if (column >= 0 && rules.cat_l2 > 0.0 && cut_starts[feature + 1] - cut_starts[feature] >= rules.max_cat_to_onehot) {
      shrink_for_sets(rules, *scale, low, nodes[left]);
      shrink_for_sets(rules, *scale, high, nodes[left + 1]);
    }
    double middle = (low.weight + high.weight) * 0.5;
    if (monotone[feature] > 0) low.upper = high.lower = middle;
    if (monotone[feature] < 0) low.lower = high.upper = middle;
    states[left] = low;
    states[left + 1] = high;
  }
  if (threadIdx.x == 0) {
    levels[1] = {first_child, 2 * min(splits, most_splits)};
    if (levels[1].nodes) *size = first_child + levels[1].nodes;
  }
  if (!listed) return;
  __syncthreads();
  // A warp copies each chosen set.
  for (int slot = threadIdx.x / WARP; slot < level.nodes; slot += blockDim.x / WARP) {
    const Route route = routes[slot];
    if (!route.categorical) continue;
    const u32* set = sets + ((i64)(slot + 1) * listed - (candidates_each - category_columns[route.feature])) * set_words;
    const int words = nodes[level.first + slot].category_words;
#pragma unroll 8
    for (int word = lane_id(); word < words; word += WARP) categories[route.bin + word] = __ldg(set + word);
  }
}
