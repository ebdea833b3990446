// Adds a whole forest to margins: a thread to a row, and several trees in flight in each thread.
//
// A thread first stages the keys of the features that the forest uses, each in a slot. Shared
// memory is laid out [slot][thread], so the bank is the lane whatever node each lane is at, and no
// thread reads another's keys. Bounds: 2^SLOT_BITS slots, and 2^LEFT_BITS nodes in a tree.
#include "stages/model/predict/decision.cuh"

constexpr int IN_FLIGHT = 8;
constexpr int SLOT_BITS = 11, LEFT_BITS = 18;
constexpr int SLOT_SHIFT = 3, LEFT_SHIFT = SLOT_SHIFT + SLOT_BITS;
constexpr u32 DEFAULT_LEFT = 1, SPLIT = 2, CATEGORICAL = 4;
static_assert(LEFT_SHIFT + LEFT_BITS == 32, "a link is one word");

// A node in eight bytes. A leaf links to itself, so a finished walk needs no branch.
struct alignas(8) Compact {
  u32 operand;  // a leaf's value, a numeric split's key, or a categorical split's place in its tree
  u32 link;     // the flags, then the slot, then the left child
};

// Adding DEFAULT_LEFT to both sides of a comparison wraps MISSING_KEY round to the least key.
HELPER int shifted(int key, u32 link) { return (int)((u32)key + (link & DEFAULT_LEFT)); }

// A block to a tree. `slots` gives each used feature's slot.
KERNEL compact_trees(Compact* compact, const Node* nodes, const i64* node_starts, int trees,
                     const int* slots) {
  for (int tree = blockIdx.x; tree < trees; tree += gridDim.x) {
    i64 root = node_starts[tree];
    for (u32 index = threadIdx.x; index < node_starts[tree + 1] - root; index += blockDim.x) {
      Node node = nodes[root + index];
      Compact packed = {__float_as_uint(node.value), index << LEFT_SHIFT};
      if (node.feature >= 0) {
        packed.link = (u32)node.left << LEFT_SHIFT | slots[node.feature] << SLOT_SHIFT | SPLIT |
                      (node.category_words ? CATEGORICAL : 0) | (node.default_left != 0);
        packed.operand = node.category_words ? index : shifted(ordered_key(node.threshold), packed.link);
      }
      compact[root + index] = packed;
    }
  }
}

struct Forest {
  const Compact* compact;
  const Node* nodes;
  const i64* node_starts;
  const u32* categories;
  const i64* category_starts;
  int trees;
};

HELPER Compact load_compact(const Compact* address) {
  uint2 words = __ldg((const uint2*)address);
  return {words.x, words.y};
}

// Adds trees `first`, `first + stride`, ... to `margin`, in that order.
template <bool HAS_CATEGORIES>
HELPER float add_output(float margin, const int* keys, const Forest& forest, int first, int stride) {
  for (; first < forest.trees; first += IN_FLIGHT * stride) {
    int tree[IN_FLIGHT];
    const Compact* root[IN_FLIGHT];
    Compact node[IN_FLIGHT];
    u32 links = 0;
#pragma unroll
    for (int walk = 0; walk < IN_FLIGHT; ++walk) {
      tree[walk] = min(first + walk * stride, forest.trees - 1);
      root[walk] = forest.compact + __ldg(forest.node_starts + tree[walk]);
      node[walk] = load_compact(root[walk]);
      links |= node[walk].link;
    }
    while (links & SPLIT) {
      links = 0;
#pragma unroll
      for (int walk = 0; walk < IN_FLIGHT; ++walk) {
        u32 link = node[walk].link;
        int key = keys[(link >> SLOT_SHIFT) % (1 << SLOT_BITS) * blockDim.x];
        bool right = (shifted(key, link) >= (int)node[walk].operand) & ((link & SPLIT) != 0);
        if (HAS_CATEGORIES && link & CATEGORICAL) {
          const Node& whole = forest.nodes[root[walk] - forest.compact + node[walk].operand];
          right = goes_right(whole, forest.categories + forest.category_starts[tree[walk]], key);
        }
        node[walk] = load_compact(root[walk] + ((link >> LEFT_SHIFT) + right));
        links |= node[walk].link;
      }
    }
#pragma unroll
    for (int walk = 0; walk < IN_FLIGHT; ++walk)
      if (first + walk * stride < forest.trees) margin += __uint_as_float(node[walk].operand);
  }
  return margin;
}

// `used` gives each slot's feature. Needs 4 * slots bytes of shared memory for each thread.
KERNEL_OF(128, 4) walk_staged(float* margins, i64 rows, int outputs, const float* values,
                              const i64* starts, const int* features, i64 width,
                              bool absent_is_zero, const Node* nodes, const i64* node_starts,
                              const u32* categories, const i64* category_starts, int trees,
                              const Compact* compact, const int* used, int slots) {
  extern __shared__ int block_keys[];
  int* keys = block_keys + threadIdx.x;
  Rows data = {values, starts, features, width, absent_is_zero};
  Forest forest = {compact, nodes, node_starts, categories, category_starts, trees};
  bool has_categories = category_starts[trees] > 0;
  FOR_EACH(row, rows) {
    if (starts) {
      for (int slot = 0; slot < slots; ++slot)
        keys[slot * blockDim.x] = feature_key(data, row, used[slot]);
    } else {
#pragma unroll 16
      for (int slot = 0; slot < slots; ++slot)
        keys[slot * blockDim.x] = dense_key(data, row, __ldg(used + slot));
    }
    for (int output = 0; output < outputs; ++output) {
      float& margin = margins[output * rows + row];
      margin = has_categories ? add_output<true>(margin, keys, forest, output, outputs)
                              : add_output<false>(margin, keys, forest, output, outputs);
    }
  }
}
