// Losses over a query's whole list. A warp takes a query, and lane l its rows l, l + 32, ...
// A butterfly joins the lanes' sums, an order that the CPU repeats.
#include "stages/core/backend/random.cuh"
#include "stages/core/ranking/gain.cuh"
#include "stages/objective/float32.cuh"

#define FOR_EACH_ROW(row) for (i64 row = start + lane_id(); row < end; row += WARP)

// The gradients come out without their weights, which serve only the mean.
KERNEL centre_errors(float2* __restrict__ pairs, const float* __restrict__ scores,
                     const float* __restrict__ labels, const float* __restrict__ weights,
                     const i64* __restrict__ starts, i64 queries) {
  FOR_EACH_WARP(query, queries) {
    i64 start = starts[query], end = starts[query + 1];
    auto error = [&](i64 row) { return (double)bounded(scores[row]) - flushed(labels[row]); };
    double sum = 0.0, total = 0.0;
    FOR_EACH_ROW(row) {
      double weight = weights ? flushed(weights[row]) : 1.0f;
      sum += weight * error(row);
      total += weight;
    }
    sum = warp_sum(sum);
    total = warp_sum(total);
    double mean = total > 0.0 ? sum / total : 0.0;
    FOR_EACH_ROW(row) pairs[row] = make_float2(to_float(error(row) - mean), 1.0f);
  }
}

// The cross entropy between the softmax of the scores and the shares of gain + 1 - a uniform draw.
KERNEL cross_entropy(float2* pairs, const float* __restrict__ scores, const float* __restrict__ labels,
                     bool exponential, const i64* __restrict__ starts, i64 queries,
                     u64 key, const i64* round, i64 first_row) {
  u64 stream = random_bits(key, *round);
  FOR_EACH_WARP(query, queries) {
    i64 start = starts[query], end = starts[query + 1];
    float best = -1e30f;
    FOR_EACH_ROW(row) best = fmaxf(best, bounded(scores[row]));
    best = warp_max(best);
    double all_odds = 0.0, all_worth = 0.0;
    FOR_EACH_ROW(row) {
      float odds = decay(best - bounded(scores[row]));
      float worth = (float)(gain_of(labels[row], exponential) + (1.0 - random_unit(stream, first_row + row)));
      pairs[row] = make_float2(odds, worth);
      all_odds += odds;
      all_worth += worth;
    }
    all_odds = warp_sum(all_odds);
    all_worth = warp_sum(all_worth);
    FOR_EACH_ROW(row) {
      float2 own = pairs[row];
      double chance = own.x / all_odds;
      pairs[row] = make_float2(to_float(chance - own.y / all_worth), to_float(chance * (1.0 - chance)));
    }
  }
}
