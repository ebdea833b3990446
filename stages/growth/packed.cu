// The kernels that read bit-packed rows. Their histograms are too large for shared memory, so each
// stored cell is added straight to global memory, and the cells left out are inferred afterwards.
#include "stages/ellpack/packed.cuh"
#include "stages/growth/lane.cuh"
#include "stages/growth/route.cuh"

KERNEL_OF(THREADS, 2)
route_packed_rows(const Level* levels, const Route* routes, const u32* categories, i64 rows, NODE_ID* row_nodes,
                  int* counts, const u32* words, int symbol_bits, const i64* row_starts, i64 stride,
                  const i64* cut_starts, const int* absent_bins) {
  move_rows<-1>(levels, routes, categories, rows, row_nodes, counts, [&](i64 row, int feature) {
    return packed_bin(words, symbol_bits, row_starts, stride, row, cut_starts[feature] + feature,
                      cut_starts[feature + 1] - cut_starts[feature], absent_bins[feature]);
  });
}

// A warp takes a listed row, and its lanes the row's symbols. `symbol_words` is where each symbol
// adds its gradient, or -1. Other arguments are as in build_histograms.
KERNEL build_packed_histograms(const u32* words, int symbol_bits, const i64* row_starts, i64 stride,
                               const i64* symbol_words, i64 words_each, const u32* entries, const u32* high,
                               const u32* low, const Scale* scale, const int* starts, const int* job_count,
                               int first_job, int most_jobs, i64* histograms) {
  int jobs = min(*job_count - first_job, most_jobs);
  if (jobs <= 0) return;
  starts += first_job;
  FOR_EACH_WARP(item, starts[jobs] - starts[0]) {
    int index = starts[0] + item;
    i64 row = entries ? entries[2 * (i64)index] : index;
    i64* histogram = histograms + first_not_below(starts + 1, jobs, index + 1) * words_each;
    int gradient = (int)high[row] >> 16, hessian = high[row] & 0xffff;
    if (scale->limbs == 2) {
      gradient = gradient * (1 << LIMB_BITS) + (low[row] >> 16);
      hessian = hessian * (1 << LIMB_BITS) + (low[row] & 0xffff);
    }
    i64 end = first_slot(row_starts, stride, row + 1);
    for (i64 slot = first_slot(row_starts, stride, row) + lane_id(); slot < end; slot += WARP) {
      i64 word = symbol_words[symbol_at(words, symbol_bits, slot)];
      if (word < 0) continue;
      atomic_add(histogram + word, gradient);
      atomic_add(histogram + word + TILE_WIDTH, hessian);
    }
  }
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
