// LambdaMART over all pairs of ranks i < j with i < top. A warp takes a chunk of ranks j, and meets
// the top ranks 32 at a time: at step s, lane l pairs its own document with top document
// (l + s) % 32, whose running sums move one lane along each step. So each pair is evaluated once,
// and every float32 sum has a fixed order. Sums that cross warps are integers.
//
// `order`, `own_sums` and `top_sums` (gradient, half the hessian) are indexed by start + rank.
// `top_sums` and `query_sums` are zero before add_pairs. Blocks have 128 threads.
#include "stages/core/backend/numeric.cuh"
#include "stages/objective/float32.cuh"
#include "stages/core/ranking/chunk.cuh"

constexpr int BLOCK_WARPS = 4;
// Over this range of scores, a quotient of two documents' exponentials could leave float32.
constexpr float WIDEST_SPREAD = 32.0f;

struct alignas(16) Document {
  float score;     // 0 without score normalisation
  float gain;      // over the query's ideal DCG
  float discount;
  float odds;      // exp(score - best score), inverted for a top document; in a wide query, the score
};

struct Sums {
  float gradient;
  float hessian;
};

// A pair adds less than 2^7 to any sum, so this keeps the query's sums under 2^61.
HELPER int fixed_point_bits(int size, int top) {
  return 53 - binary_exponent((double)size * (size < top ? size : top));
}

HELPER i64 fixed_point(float value, double scale) { return (i64)(value * scale); }

template <bool WIDE>
HELPER Sums meet(const Document* tops, Document own, float gap_floor, Sums& own_sums, float& pull) {
  Sums top_sums = {0.0f, 0.0f};
  int next_lane = (lane_id() + 1) % WARP;
#pragma unroll 8
  for (int step = 0; step < WARP; ++step) {
    Document top = tops[lane_id() + step];
    float odds = WIDE ? decay(top.odds - own.odds) : top.odds * own.odds;
    float gain_gap = top.gain - own.gain;
    // Discounts fall with rank, so this is 0 for padding and unless the top document is ahead.
    float delta = gain_gap * fmaxf(top.discount - own.discount, 0.0f);
    float total = 1.0f + odds;
    float shared = delta * reciprocal(total * total * (fabsf(top.score - own.score) + gap_floor));
    float lambda = shared * (gain_gap > 0.0f ? total * odds : total);
    float hessian = fabsf(shared) * odds;
    own_sums.gradient += lambda;
    own_sums.hessian += hessian;
    pull += fabsf(lambda);
    top_sums.gradient = __shfl_sync(ALL_LANES, top_sums.gradient - lambda, next_lane);
    top_sums.hessian = __shfl_sync(ALL_LANES, top_sums.hessian + hessian, next_lane);
  }
  return top_sums;
}

KERNEL_OF(128, 8) add_pairs(float2* own_sums, i64* top_sums, i64* query_sums,
                            const int* __restrict__ order, const Chunk* __restrict__ chunks,
                            i64 chunk_count, int top, const float* __restrict__ scores,
                            const float* __restrict__ gains, const double* __restrict__ discounts,
                            bool score_normalization) {
  // Held twice over, so that lane + step needs no wrapping.
  __shared__ Document staged[BLOCK_WARPS][2 * WARP];
  Document* tops = staged[threadIdx.x / WARP];
  int lane = lane_id();
  FOR_EACH_WARP(index, chunk_count) {
    Chunk chunk = chunks[index];
    const int* ranked = order + chunk.start;
    float best = bounded(scores[ranked[0]]), worst = bounded(scores[ranked[chunk.size - 1]]);
    bool wide = fabsf(best - worst) > WIDEST_SPREAD;
    bool by_gap = score_normalization && ordered_key(best) != ordered_key(worst);
    auto document = [&](int rank, int end, float padding_discount) {
      if (rank >= end) return Document{by_gap ? best : 0.0f, 0.0f, padding_discount, 1.0f};
      int row = ranked[rank];
      float score = bounded(scores[row]);
      return Document{by_gap ? score : 0.0f, gains[row], (float)discounts[rank],
                      wide ? score : decay(best - score)};
    };
    int rank = chunk.offset + lane, top_end = chunk.size < top ? chunk.size : top;
    double scale = power_of_two(fixed_point_bits(chunk.size, top));
    float gap_floor = by_gap ? 0.01f : 1.0f, pull = 0.0f;
    Document own = document(rank, chunk.size, 1.0f);
    Sums sums = {0.0f, 0.0f};
    for (int base = 0; base < top_end && base <= chunk.offset; base += WARP) {
      Document leader = document(base + lane, top_end, 0.0f);
      if (!wide) leader.odds = reciprocal(leader.odds);
      __syncwarp();
      tops[lane] = leader;
      tops[lane + WARP] = leader;
      __syncwarp();
      Sums met = wide ? meet<true>(tops, own, gap_floor, sums, pull)
                      : meet<false>(tops, own, gap_floor, sums, pull);
      if (base + lane < top_end) {
        i64* target = top_sums + 2 * (i64)(chunk.start + base + lane);
        atomic_add(target, fixed_point(met.gradient, scale));
        atomic_add(target + 1, fixed_point(met.hessian, scale));
      }
    }
    if (rank < chunk.size) own_sums[chunk.start + rank] = make_float2(sums.gradient, sums.hessian);
    i64 chunk_pull = warp_sum(fixed_point(pull, scale));
    if (lane == 0) atomic_add(query_sums + chunk.query, chunk_pull);
  }
}

// Joins each document's sums, normalises and weights them, and returns `top_sums` to zero.
KERNEL finish_pairs(float2* pairs, const float2* own_sums, i64* top_sums, const i64* query_sums,
                    const int* order, const Chunk* chunks, i64 chunk_count, int top,
                    bool normalization, const float* query_weights, double weight_norm,
                    const float* row_weights) {
  FOR_EACH_WARP(index, chunk_count) {
    Chunk chunk = chunks[index];
    int rank = chunk.offset + lane_id();
    if (rank >= chunk.size) continue;
    i64 place = chunk.start + rank;
    int row = order[place], bits = fixed_point_bits(chunk.size, top);
    float2 own = own_sums[place];
    double scale = power_of_two(bits), factor = power_of_two(-bits);
    double pull = 2.0 * (double)query_sums[chunk.query] * factor;
    i64 gradient = fixed_point(own.x, scale), hessian = fixed_point(own.y, scale);
    if (rank < top) {
      gradient += top_sums[2 * place];
      hessian += top_sums[2 * place + 1];
    }
    if (normalization && pull > 0.0) factor *= portable_log(1.0 + pull) * LOG2_E / pull;
    if (query_weights) factor *= flushed(query_weights[chunk.query]) * weight_norm;
    if (row_weights) factor *= flushed(row_weights[row]);
    pairs[row] = make_float2(to_float((double)gradient * factor), to_float(2.0 * (double)hessian * factor));
    // Last, because a store to a line that is still being loaded stalls the whole multiprocessor.
    if (rank < top) ((uint4*)top_sums)[place] = make_uint4(0, 0, 0, 0);
  }
}
