// Sums histograms from bit-packed rows. Their histograms are too large for shared memory, so only the
// commonest symbols are summed there. Other cells are added straight to global memory, and the cells
// left out are inferred afterwards.
#include "stages/ellpack/packed.cuh"
#include "stages/growth/histogram/lane.cuh"
#include "stages/growth/histogram/spans.cuh"

// Counts the symbols of every `step`th row. A warp takes a row.
KERNEL count_symbols(const PackedPage page, i64 rows, i64 step, int* counts) {
  FOR_EACH_WARP(index, (rows + step - 1) / step) {
    i64 end = first_slot(page.row_starts, page.stride, index * step + 1);
    for (i64 slot = first_slot(page.row_starts, page.stride, index * step) + lane_id(); slot < end; slot += WARP)
      atomicAdd(counts + symbol_at(page.words, page.symbol_bits, slot), 1);
  }
}

// `symbol_words` is where each symbol adds its gradient, or -1. The `common` commonest symbols have
// -2 - rank there, and their words in `common_words`. Shared memory is int32 [limb][gradient,
// hessian][rank], so a wide tree holds half as many. `sharers` threads take a row's symbols in turn.
KERNEL_OF(THREADS, 1)
build_packed_histograms(const HistogramJobs work, const PackedPage page, const i64* symbol_words,
                        const i64* common_words, int common, int sharers, int job_cost, i64 words_each) {
  constexpr int AHEAD = 4;
  extern __align__(16) __shared__ int sums[];
  const int limbs = work.scale->limbs, held = common / limbs;
  auto whole = [&](i64 upper, i64 lower) { return limbs == 2 ? upper * (1 << LIMB_BITS) + lower : upper; };
  const int jobs = min(*work.job_count - work.first_job, work.most_jobs);
  for_each_span(work.lists + work.first_job, jobs, 1, 1, job_cost, sums, 2 * common,
                [&](int job, int, int, int begin, int end) {
    i64* histogram = work.histograms + job * words_each;
    for (int index = begin + threadIdx.x / sharers; index < end; index += THREADS / sharers) {
      const i64 row = work.entries ? work.entries[2 * (i64)index] : index;
      const i64 first = first_slot(page.row_starts, page.stride, row), last = first_slot(page.row_starts, page.stride, row + 1);
      const int upper = work.high[row], lower = limbs == 2 ? work.low[row] : 0;
      const i64 gradient = whole(upper >> 16, lower >> 16), hessian = whole(upper & 0xffff, lower & 0xffff);
      for (i64 slot = first + threadIdx.x % sharers; slot < last; slot += AHEAD * sharers) {
        i64 places[AHEAD];
#pragma unroll
        for (int i = 0; i < AHEAD; ++i)
          places[i] = symbol_words[symbol_at(page.words, page.symbol_bits, min(slot + i * sharers, last - 1))];
#pragma unroll
        for (int i = 0; i < AHEAD; ++i) {
          if (places[i] == -1 || slot + i * sharers >= last) continue;
          const int rank = -2 - places[i];
          if (places[i] >= 0 || rank >= held) {
            i64* bin = histogram + (places[i] >= 0 ? places[i] : common_words[rank]);
            atomic_add(bin, gradient);
            atomic_add(bin + TILE_WIDTH, hessian);
            continue;
          }
          atomicAdd(sums + rank, upper >> 16);
          atomicAdd(sums + held + rank, upper & 0xffff);
          if (limbs == 1) continue;
          atomicAdd(sums + 2 * held + rank, lower >> 16);
          atomicAdd(sums + 3 * held + rank, lower & 0xffff);
        }
      }
    }
    __syncthreads();
    auto take = [&](int word) {
      int sum = sums[word];
      sums[word] = 0;
      return sum;
    };
#pragma unroll 4
    for (int rank = threadIdx.x; rank < held; rank += THREADS) {
      i64* bin = histogram + __ldg(common_words + rank);
      const i64 gradient = whole(take(rank), limbs == 2 ? take(2 * held + rank) : 0);
      const i64 hessian = whole((u32)take(held + rank), limbs == 2 ? take(3 * held + rank) : 0);
      if (gradient) atomic_add(bin, gradient);
      if (hessian) atomic_add(bin + TILE_WIDTH, hessian);
    }
    __syncthreads();
  });
}

// An absent bin arrives holding the feature's stored missing values. What the node has beyond
// those and the other bins is the absent bin's own. A thread takes one node and feature.
KERNEL fill_absent_bins(const Level* level, int first_slot, int most_slots, const NodeState* states, int features,
                        const int* tile_starts, const i64* cut_starts, const int* absent_bins,
                        const int* folded_rows, i64* histograms) {
  FOR_EACH(item, (i64)min(level->nodes - first_slot, most_slots) * features) {
    const NodeState& state = states[level->first + first_slot + item / features];
    int feature = item % features;
    if (state.sibling >= 0 || absent_bins[feature] < 0) continue;
    bool folded = folded_rows[feature] >= 0;
    i64* lane = histograms + (state.place - first_slot) * histogram_words(tile_starts, features) +
                (folded ? (i64)folded_rows[feature] * HISTOGRAM_ROW : lane_offset(tile_starts, feature));
    Sums rest = {state.gradient, state.hessian};
    for (int bin = 0; bin < cut_starts[feature + 1] - cut_starts[feature]; ++bin)
      rest = rest - Sums{lane[bin_word(bin, folded)], lane[bin_word(bin, folded) + TILE_WIDTH]};
    lane[bin_word(absent_bins[feature], folded)] = rest.gradient;
    lane[bin_word(absent_bins[feature], folded) + TILE_WIDTH] = rest.hessian;
  }
}
