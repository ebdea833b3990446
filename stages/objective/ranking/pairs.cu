// LambdaMART for every objective and pair method, with or without position debiasing.
//
// A warp takes a chunk of a query's ranks, and a lane one document, which meets its partners in
// turn: the top ranks ahead of it, or random draws. Each pair's terms become integers before they
// are added, so no order matters. `sums` is int64 [row][term] and `pulls` int64 [query], both zero
// at the start. `order`, `hits` and `precisions` are indexed by start + rank.
#include "stages/core/backend/numeric.cuh"
#include "stages/core/backend/random.cuh"
#include "stages/objective/float32.cuh"
#include "stages/core/ranking/chunk.cuh"

constexpr int PAIRWISE = 0, NDCG = 1, MAP = 2;
// The costs are summed under debiasing only: as a pair's better document, and as its worse one.
constexpr int GRADIENT = 0, HESSIAN = 1, BETTER_COST = 2, WORSE_COST = 3;
constexpr double NEGLIGIBLE = 1e-16;

// The fields of these three are described in structs.py. One that does not apply is all zeros.
struct SwapTables {
  int kind;
  const float* gains;
  const double* discounts;
  const int* hits;
  const double* precisions;
};

struct PartnerDraws {
  const int* ideal;
  const int* places;
  u64 key;
  const i64* round;
  i64 first_row;
};

struct BiasTables {
  const double* bias;
  const int* positions;
  int tracked;
};

// Scales a query's terms so that their sums stay under 2^62. Without debiasing they are under 2^7.
HELPER int unit_bits(const Chunk& chunk, i64 partners, const i64* peaks) {
  int peak = peaks ? max((int)(peaks[chunk.query] >> 52) - 1023, -200) : 6;
  return 60 - peak - binary_exponent((double)chunk.size * (double)partners);
}

HELPER double score_of(float score) { return score > 1e30f ? 1e30f : score > -1e30f ? flushed(score) : -1e30f; }

// How many of a query's documents, best label first, have a key above `bar`.
HELPER int count_above(const int* ideal, int size, const float* labels, int bar) {
  int low = 0, high = size;
  while (low < high) {
    int middle = low + (high - low) / 2;
    if (ordered_key(labels[ideal[middle]]) > bar) low = middle + 1;
    else high = middle;
  }
  return low;
}

KERNEL invert_order(int* places, const int* order, i64 rows) {
  FOR_EACH(place, rows) places[order[place]] = (int)place;
}

// A thread takes a query, and counts its relevant documents and their reciprocal ranks so far.
KERNEL count_hits(int* hits, double* precisions, const int* order, const float* labels,
                  const i64* starts, i64 queries) {
  FOR_EACH(query, queries) {
    int count = 0;
    double sum = 0.0;
    for (i64 start = starts[query], place = start; place < starts[query + 1]; ++place) {
      if (labels[order[place]] > 0.5f) {
        ++count;
        sum += 1.0 / (double)(place - start + 1);
      }
      hits[place] = count;
      precisions[place] = sum;
    }
  }
}

// The change in average precision from swapping a relevant and another document, at ranks u < v.
HELPER double precision_change(const int* hits, const double* precisions, int size, int u, int v) {
  int ahead = u ? hits[u - 1] : 0;
  double between = precisions[v - 1] - precisions[u];
  return fabs((ahead + 1.0) / (u + 1.0) - hits[v] / (v + 1.0) + between) / hits[size - 1];
}

// With `draws`, partners are drawn; without, they are the top ranks. With `debias`, a first launch
// that is `measuring` finds the bits of each query's largest term.
// With `shares`, from 0 to 1, a pair is weighed by that of its better document.
KERNEL_OF(128, 4) sum_pairs(const SwapTables swaps, const PartnerDraws draws, const BiasTables debias, i64* sums,
                            i64* pulls, i64* peaks, bool measuring, const int* order, const Chunk* chunks,
                            i64 chunk_count, i64 partners, const float* scores, const float* labels,
                            const float* shares, bool score_normalization) {
  int width = debias.bias ? 4 : 2;
  FOR_EACH_WARP(index, chunk_count) {
    Chunk chunk = chunks[index];
    const int* ranked = order + chunk.start;
    bool by_gap = score_normalization && score_of(scores[ranked[0]]) != score_of(scores[ranked[chunk.size - 1]]);
    double scale = measuring ? 0.0 : power_of_two(unit_bits(chunk, partners, peaks)), peak = 0.0;
    int rank = chunk.offset + lane_id();
    bool live = rank < chunk.size;
    int row = ranked[live ? rank : 0], label = ordered_key(labels[row]);
    int better = draws.ideal ? count_above(draws.ideal + chunk.start, chunk.size, labels, label) : 0;
    int equal = draws.ideal ? count_above(draws.ideal + chunk.start, chunk.size, labels, label - 1) - better : 0;
    u64 stream = draws.ideal ? random_bits(random_bits(draws.key, *draws.round), draws.first_row + row) : 0;
    i64 own[4] = {0, 0, 0, 0}, pull = 0;
    i64 turns = draws.ideal ? partners : min(partners, (i64)min(chunk.size, chunk.offset + WARP));
    for (i64 turn = 0; turn < turns; ++turn) {
      int other_rank = (int)turn;
      if (draws.ideal) {
        int drawn = (int)((random_bits(stream, turn) >> 32) * (u64)(chunk.size - equal) >> 32);
        other_rank = equal == chunk.size ? rank * live
                   : draws.places[draws.ideal[chunk.start + (drawn < better ? drawn : drawn + equal)]] - chunk.start;
      }
      int other = ranked[other_rank], other_label = ordered_key(labels[other]);
      i64 theirs[4] = {0, 0, 0, 0};
      bool meets = live && other_label != label && (draws.ideal || other_rank < rank);
      if (meets) {
        bool leads = label > other_label;
        int high = leads ? row : other, low = leads ? other : row;
        int u = min(rank, other_rank), v = max(rank, other_rank);
        double delta = swaps.kind == PAIRWISE ? 1.0
                     : swaps.kind == NDCG ? ((double)swaps.gains[high] - swaps.gains[low])
                                            * (swaps.discounts[u] - swaps.discounts[v])
                     : precision_change(swaps.hits + chunk.start, swaps.precisions + chunk.start, chunk.size, u, v);
        if (shares) delta *= shares[high];
        double gap = score_of(scores[high]) - score_of(scores[low]);
        if (by_gap) delta /= fabs(gap) + 0.01;
        double odds = decay((float)gap), likely = 1.0 / (1.0 + odds), unlikely = odds * likely;
        double lambda = (gap < 0.0 ? likely : unlikely) * delta;
        double hessian = 2.0 * delta * fmax(likely * unlikely, NEGLIGIBLE);
        double high_cost = 0.0, low_cost = 0.0;
        if (debias.bias && debias.positions[high] < debias.tracked && debias.positions[low] < debias.tracked) {
          double high_bias = debias.bias[debias.positions[high]];
          double low_bias = debias.bias[debias.tracked + debias.positions[low]];
          double cost = (fmax(gap, 0.0) + portable_log(1.0 + odds)) * delta;
          if (low_bias >= NEGLIGIBLE) high_cost = cost / low_bias;
          if (high_bias >= NEGLIGIBLE) low_cost = cost / high_bias;
          if (high_bias >= NEGLIGIBLE && low_bias >= NEGLIGIBLE) {
            lambda /= high_bias * low_bias;
            hessian /= high_bias * low_bias;
          }
        }
        if (measuring) peak = fmax(peak, fmax(fmax(lambda, hessian), fmax(high_cost, low_cost)));
        i64 force = (i64)(lambda * scale), high_units = (i64)(high_cost * scale), low_units = (i64)(low_cost * scale);
        pull += force;
        theirs[GRADIENT] = leads ? force : -force;
        theirs[HESSIAN] = (i64)(hessian * scale);
        theirs[BETTER_COST] = leads ? 0 : high_units;
        theirs[WORSE_COST] = leads ? low_units : 0;
        own[GRADIENT] -= theirs[GRADIENT];
        own[HESSIAN] += theirs[HESSIAN];
        own[BETTER_COST] += leads ? high_units : 0;
        own[WORSE_COST] += leads ? 0 : low_units;
      }
      if (measuring || !__any_sync(ALL_LANES, meets)) continue;
#pragma unroll
      for (int term = 0; term < 4; ++term) {
        if (term >= width) break;
        // A top rank is the partner of the whole warp.
        i64 units = draws.ideal ? theirs[term] : warp_sum(theirs[term]);
        if (units && (draws.ideal || lane_id() == 0)) atomic_add(sums + (i64)other * width + term, units);
      }
    }
    if (measuring) {
      peak = warp_max(peak);
      if (lane_id() == 0) atomicMax((u64*)peaks + chunk.query, (u64)__double_as_longlong(fabs(peak)));
      continue;
    }
#pragma unroll
    for (int term = 0; term < 4; ++term)
      if (term < width && own[term]) atomic_add(sums + (i64)row * width + term, own[term]);
    pull = warp_sum(pull);
    if (lane_id() == 0) atomic_add(pulls + chunk.query, pull);
  }
}

// Normalises and weights each row's sums, and returns them to zero. A lane takes a row.
// `costs`, [row][better, worse], is null without debiasing.
KERNEL weigh_sums(float2* pairs, double* costs, i64* sums, const i64* pulls, const i64* peaks,
                  const Chunk* chunks, i64 chunk_count, i64 partners, bool by_pull, double constant,
                  const float* query_weights, const float* row_weights) {
  int width = costs ? 4 : 2;
  FOR_EACH_WARP(index, chunk_count) {
    Chunk chunk = chunks[index];
    if (chunk.offset + lane_id() >= chunk.size) continue;
    i64 row = chunk.start + chunk.offset + lane_id();
    i64* own = sums + row * width;
    double unit = power_of_two(-unit_bits(chunk, partners, peaks));
    double pull = 2.0 * (double)pulls[chunk.query] * unit, factor = unit * constant;
    // Near 0, 1 + pull rounds, while the ratio tends to 1.
    if (by_pull && pull > 0.0) factor *= pull < 1e-8 ? LOG2_E : portable_log(1.0 + pull) * LOG2_E / pull;
    if (query_weights) factor *= flushed(query_weights[chunk.query]);
    if (row_weights) factor *= flushed(row_weights[row]);
    pairs[row] = make_float2(to_float((double)own[GRADIENT] * factor), to_float((double)own[HESSIAN] * factor));
    for (int term = BETTER_COST; term < width; ++term) costs[2 * row + term - BETTER_COST] = (double)own[term] * unit;
    for (int term = 0; term < width; ++term) own[term] = 0;
  }
}
