// Adds trees to margins, reading features where they lie: a thread to a row.
//
// It touches only the features on a row's path, which suits a round's few trees, and it takes any
// width of row and any size of tree. Margins are (outputs, rows); tree t adds to output t % outputs.
#include "stages/model/predict/decision.cuh"

// `base_margin`, when there is one, replaces the intercept.
KERNEL start_margins(float* margins, i64 rows, int outputs, const float* intercept,
                     const float* base_margin) {
  for (int output = 0; output < outputs; ++output) {
    FOR_EACH(row, rows) {
      i64 cell = output * rows + row;
      margins[cell] = to_float(base_margin ? base_margin[cell] : intercept[output]);
    }
  }
}

// Two wide loads, where the compiler would make one for each field.
HELPER Node load_node(const Node* address) {
  static_assert(sizeof(Node) == 2 * sizeof(int4), "a node is two vectors");
  union {
    int4 halves[2];
    Node node;
  } loaded = {{__ldg((const int4*)address), __ldg((const int4*)address + 1)}};
  return loaded.node;
}

// Features from `width` on are relative ones, which are held as `bins`, (rows, bin_width). Bin b of
// the r-th stands for `bin_values[256 * r + b]`.
KERNEL_OF(256, 4) walk_trees(float* margins, i64 rows, int outputs, const float* values,
                             const i64* starts, const int* features, i64 width, bool absent_is_zero,
                             const Node* nodes, const i64* node_starts, const u32* categories,
                             const i64* category_starts, int trees, const u8* bins, i64 bin_width,
                             const float* bin_values) {
  Rows data = {values, starts, features, width, absent_is_zero};
  FOR_EACH(row, rows) {
    for (int output = 0; output < outputs; ++output) {
      float margin = margins[output * rows + row];
      for (int tree = output; tree < trees; tree += outputs) {
        const Node* root = nodes + node_starts[tree];
        const u32* sets = categories + category_starts[tree];
        Node node = load_node(root);
        while (node.feature >= 0) {
          i64 relative = node.feature - width;
          int key = relative < 0
                        ? feature_key(data, row, node.feature)
                        : key_of(bin_values[256 * relative + bins[row * bin_width + relative]]);
          node = load_node(root + node.left + goes_right(node, sets, key));
        }
        margin += node.value;
      }
      margins[output * rows + row] = margin;
    }
  }
}
