// Adds each row's leaf to its score. Threads stride over rows.
#include "stages/growth/state.cuh"
#include "stages/core/node.cuh"

KERNEL add_leaf_values(const Node* __restrict__ nodes, const NODE_ID* __restrict__ row_nodes, i64 rows,
                       float* __restrict__ margins) {
#pragma unroll 4
  FOR_EACH(row, rows) margins[row] += nodes[row_nodes[row] & (IDLE - 1)].value;
}
