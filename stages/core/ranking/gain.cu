// The tables that NDCG needs, made once. `discounts` is as long as the largest query.
#include "stages/core/ranking/chunk.cuh"
#include "stages/core/ranking/gain.cuh"

// A thread to a rank.
KERNEL tabulate_discounts(double* discounts, i64 ranks) {
  FOR_EACH(rank, ranks) discounts[rank] = LN2 / portable_log(rank + 2.0);
}

// A warp to a query.
KERNEL sum_gains(double* dcg, const int* order, const i64* starts, i64 queries, i64 cutoff,
                 const float* labels, const double* discounts, bool exponential) {
  FOR_EACH_WARP(query, queries) {
    double sum = query_dcg(order, starts[query], starts[query + 1], cutoff, labels, discounts, exponential);
    if (lane_id() == 0) dcg[query] = sum;
  }
}

// A warp to a chunk.
KERNEL normalise_gains(float* gains, const float* labels, const double* ideal_dcg,
                       const Chunk* chunks, i64 chunk_count, bool exponential) {
  FOR_EACH_WARP(index, chunk_count) {
    Chunk chunk = chunks[index];
    if (chunk.offset + lane_id() >= chunk.size) continue;
    int row = chunk.start + chunk.offset + lane_id();
    double ideal = ideal_dcg[chunk.query];
    gains[row] = ideal > 0.0 ? to_float(gain_of(labels[row], exponential) / ideal) : 0.0f;
  }
}
