// YetiRank. Each draw adds noise to the scores, ranks them, and pulls on neighbours in that ranking.
// A row has one rank in a draw, so its sums need no atomics and are added in one order.
// `pairs` is zero before the first draw. `order` is indexed by start + rank.
#include "stages/core/backend/random.cuh"
#include "stages/core/ranking/chunk.cuh"
#include "stages/objective/float32.cuh"

// ln(u / (1 - u)) within 2e-6, for u at the middle of one of 2^23 equal steps.
HELPER float logistic_noise(u64 bits) {
  float odd = (float)((int)(bits >> 40) | 1), odds = odd * reciprocal(16777216.0f - odd);
  int exponent = (__float_as_int(odds) - 0x3f3504f3) >> 23;  // the bits of the root of 1/2
  float mantissa = __int_as_float(__float_as_int(odds) - exponent * (1 << 23));
  float s = (mantissa - 1.0f) * reciprocal(mantissa + 1.0f), square = s * s;
  float series = ((square * (2.0f / 7) + 2.0f / 5) * square + 2.0f / 3) * square + 2.0f;
  return s * series + (float)exponent * 0.693147181f;
}

// Threads stride over rows.
KERNEL add_noise(float* __restrict__ noisy, const float* __restrict__ scores, i64 rows, u64 key,
                 const i64* round, i64 draw, i64 first_row) {
  u64 stream = random_bits(random_bits(key, *round), draw);
  FOR_EACH(row, rows) noisy[row] = bounded(scores[row]) + logistic_noise(random_bits(stream, first_row + row));
}

struct Document {
  float score;
  float gain;
};

// The gradient of the document behind, and the hessian of both.
HELPER float2 pull_on(Document ahead, Document behind, float rank_weight) {
  float weight = flushed((ahead.gain - behind.gain) * rank_weight), lead = ahead.score - behind.score;
  float odds = decay(lead), likely = reciprocal(1.0f + odds), unlikely = odds * likely;
  float wrong = (lead > 0.0f) == (weight > 0.0f) ? unlikely : likely;
  return make_float2(flushed(weight * wrong), flushed(fabsf(weight) * (likely * unlikely)));
}

// A warp takes a chunk of ranks, and a lane the pairs on both sides of its rank. The pair of ranks
// r and r + 1 weighs rank_weights[r] times their gap in gain, for r under `depth`.
KERNEL pull_neighbours(float2* __restrict__ pairs, const int* __restrict__ order,
                       const Chunk* __restrict__ chunks, i64 chunk_count,
                       const float* __restrict__ scores, const float* __restrict__ gains,
                       const float* __restrict__ rank_weights, int depth) {
  FOR_EACH_WARP(index, chunk_count) {
    Chunk chunk = chunks[index];
    int rank = chunk.offset + lane_id(), last = min(chunk.size - 1, depth);
    if (rank > last) continue;
    const int* ranked = order + chunk.start;
    auto document = [&](int row) { return Document{bounded(scores[row]), flushed(gains[row])}; };
    int row = ranked[rank];
    // Every load comes before any arithmetic, so that they overlap.
    Document ahead = document(ranked[max(rank - 1, 0)]), behind = document(ranked[min(rank + 1, last)]);
    Document own = document(row);
    float2 sums = pairs[row];
    float2 up = pull_on(ahead, own, rank > 0 ? rank_weights[rank - 1] : 0.0f);
    float2 down = pull_on(own, behind, rank < last ? rank_weights[rank] : 0.0f);
    pairs[row] = make_float2(sums.x + (up.x - down.x), sums.y + (up.y + down.y));
  }
}
