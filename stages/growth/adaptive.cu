// Refits leaves to a quantile of their residuals. Threads stride over rows or nodes.
#include "stages/core/backend/numeric.cuh"
#include "stages/core/node.cuh"
#include "stages/growth/state.cuh"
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
