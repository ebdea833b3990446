// Gradients of absolute and quantile error, and their leaves. Threads stride over rows or nodes.
#include "stages/backend/numeric.cuh"
#include "stages/growth/state.cuh"
#include "stages/node.cuh"
#include "stages/objective/single.cuh"

// The loss has one slope for margins below the label, one at it, and one above it.
KERNEL take_slopes(float2* __restrict__ pairs, const float* __restrict__ margins,
                   const float* __restrict__ labels, const float* __restrict__ weights, i64 rows,
                   float below, float at, float above) {
  FOR_EACH(row, rows) {
    float margin = flushed(margins[row]), label = flushed(labels[row]);
    float weight = weights ? flushed(weights[row]) : 1.0f;
    float slope = margin < label ? below : margin == label ? at : above;
    pairs[row] = make_float2(flushed(flushed(slope) * weight), weight);
  }
}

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
