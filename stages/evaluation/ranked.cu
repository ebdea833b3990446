// Ranking metrics, a warp to a query. `order` holds each query's rows by descending score.
#include "stages/core/ranking/gain.cuh"

KERNEL ndcg(double* values, const double* ideal_dcg, double without_relevant, const int* order,
            const i64* starts, i64 queries, i64 cutoff, const float* labels,
            const double* discounts, bool exponential) {
  FOR_EACH_WARP(query, queries) {
    double ideal = ideal_dcg[query];
    double dcg = query_dcg(order, starts[query], starts[query + 1], cutoff, labels, discounts, exponential);
    if (lane_id() == 0) values[query] = ideal > 0.0 ? dcg / ideal : without_relevant;
  }
}

// A thread to a word.
KERNEL gather(u32* target, const u32* source, const int* places, i64 count) {
  FOR_EACH(index, count) target[index] = source[places[index]];
}
