// Weights for ranking objectives.
#include "stages/core/backend/numeric.cuh"
#include "stages/core/ranking/chunk.cuh"

// Multiplies each row's gradient and hessian by its query's weight and its own; either may be null.
// A warp takes a chunk, and a lane a row.
KERNEL weigh_rows(float2* pairs, const Chunk* chunks, i64 chunk_count, const float* query_weights,
                  double weight_norm, const float* row_weights) {
  FOR_EACH_WARP(index, chunk_count) {
    Chunk chunk = chunks[index];
    if (chunk.offset + lane_id() >= chunk.size) continue;
    int row = chunk.start + chunk.offset + lane_id();
    double weight = query_weights ? to_float(query_weights[chunk.query]) * weight_norm : 1.0;
    if (row_weights) weight *= to_float(row_weights[row]);
    float2 own = pairs[row];
    pairs[row] = make_float2(to_float(own.x * weight), to_float(own.y * weight));
  }
}
