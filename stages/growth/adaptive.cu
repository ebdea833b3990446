// Refits leaves to a quantile of their residuals. Threads stride over rows or nodes.
#include "stages/core/backend/numeric.cuh"
#include "stages/core/node.cuh"
#include "stages/growth/split/gain.cuh"
#include "stages/objective/float32.cuh"

// `leaves` gets each row's node, or -1 if the row is not in the sample.
KERNEL list_residuals(float* residuals, int* leaves, const float* margins, const float* labels,
                      const NODE_ID* row_nodes, const u8* kept, i64 rows) {
  FOR_EACH(row, rows) {
    residuals[row] = flushed(flushed(labels[row]) - flushed(margins[row]));
    leaves[row] = !kept || kept[row] ? (int)(row_nodes[row] & (IDLE - 1)) : -1;
  }
}

// A node without sampled rows has no quantile, and keeps its value.
KERNEL refit_leaves(Node* nodes, const double* quantiles, i64 node_count, double learning_rate) {
  FOR_EACH(node, node_count)
    if (quantiles[node] == quantiles[node]) nodes[node].value = to_float(learning_rate * quantiles[node]);
}

// The leaves under one node: their mean by cover, their range, and the range that they must keep to.
struct Subtree {
  double mean;
  double least;
  double most;
  double lower;
  double upper;
};

// Clips refitted leaves so that monotone constraints hold. A constrained split parts its two sides at
// one value, which moves no leaf if they are in order already. One thread walks the tree, in which
// children come after their parent. `subtrees` is scratch, one for each node.
KERNEL constrain_leaves(Node* nodes, const int* monotone, Subtree* subtrees) {
  int size = 1;
  for (int id = 0; id < size; ++id) size = max(size, nodes[id].left + 2);
  for (int id = size - 1; id >= 0; --id) {
    const Node node = nodes[id];
    Subtree own = {node.value, node.value, node.value, -UNBOUNDED, UNBOUNDED};
    if (node.left >= 0) {
      const Subtree left = subtrees[node.left], right = subtrees[node.left + 1];
      const double left_cover = nodes[node.left].cover, cover = left_cover + nodes[node.left + 1].cover;
      own.mean = right.mean + (left.mean - right.mean) * (cover > 0.0 ? left_cover / cover : 0.5);
      own.least = fmin(left.least, right.least), own.most = fmax(left.most, right.most);
    }
    subtrees[id] = own;
  }
  for (int id = 0; id < size; ++id) {
    const Subtree own = subtrees[id];
    const int left = nodes[id].left;
    if (left < 0) {
      nodes[id].value = to_float(clamped(own.mean, own.lower, own.upper));
      continue;
    }
    const int direction = monotone[nodes[id].feature];
    Subtree &low = subtrees[left + (direction < 0)], &high = subtrees[left + (direction >= 0)];
    low.lower = high.lower = own.lower;
    low.upper = high.upper = own.upper;
    if (!direction) continue;
    const double border = clamped(own.mean, fmin(low.most, high.least), fmax(low.most, high.least));
    low.upper = high.lower = clamped(border, own.lower, own.upper);
  }
}
