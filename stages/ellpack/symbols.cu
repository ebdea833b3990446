// Bins dense or sparse cells, and writes PackedRows: one kernel sizes the rows, the other fills them.
//
// A warp takes a row and a lane a cell. Dense cells have null `row_starts` and `columns`. `edges`
// are the keys of the cuts. Rows share words, so bits are added atomically to words that start at 0.
#include "stages/ellpack/bins.cuh"
#include "stages/ellpack/packed.cuh"

// -1 for a cell that is left out.
HELPER int symbol_of(float x, i64 feature, const i64* ptrs, const int* edges,
                     const int* absent_bins) {
  if (is_missing(x)) return absent_bins[feature] < 0 ? -1 : (int)(ptrs[feature + 1] + feature);
  int bin = bin_of(x, feature, ptrs, edges);
  return bin == absent_bins[feature] ? -1 : bin + (int)(ptrs[feature] + feature);
}

HELPER void put_symbol(u32* words, int symbol_bits, i64 slot, int symbol) {
  i64 bit = slot * symbol_bits;
  u64 pair = (u64)symbol << (bit & 31);
  if ((u32)pair) atomicOr(words + (bit >> 5), (u32)pair);
  if (pair >> 32) atomicOr(words + (bit >> 5) + 1, (u32)(pair >> 32));
}

// `present` counts the values that are not missing; `absent_is_zero` says if absent cells are.
KERNEL count_symbols(const i64* row_starts, const int* columns, const float* cells, i64 rows,
                     i64 features, const i64* ptrs, const int* edges, const int* absent_bins,
                     int absent_is_zero, int* lengths, int* present, int* infinities) {
  FOR_EACH_WARP(row, rows) {
    i64 begin = first_slot(row_starts, features, row), end = first_slot(row_starts, features, row + 1);
    int length = 0, gaps = 0;
    for (i64 cell = begin + lane_id(); cell < end; cell += WARP) {
      float x = cells[cell];
      length += symbol_of(x, columns ? columns[cell] : cell - begin, ptrs, edges, absent_bins) >= 0;
      gaps += is_missing(x);
      if ((__float_as_int(x) & 0x7fffffff) == 0x7f800000) atomicMax(infinities, 1);
    }
    length = warp_sum(length);
    gaps = warp_sum(gaps);
    if (lane_id() == 0) {
      lengths[row] = length;
      present[row] = (int)(absent_is_zero ? features : end - begin) - gaps;
    }
  }
}

// Row r goes to row `places[r]`, which was sized for `lengths[places[r]]` symbols.
KERNEL write_symbols(const i64* row_starts, const int* columns, const float* cells, i64 rows,
                     i64 features, const i64* ptrs, const int* edges, const int* absent_bins,
                     const i64* places, const int* lengths, u32* words, int symbol_bits,
                     const i64* starts, i64 stride, int* changed) {
  FOR_EACH_WARP(row, rows) {
    i64 begin = first_slot(row_starts, features, row), end = first_slot(row_starts, features, row + 1);
    i64 slot = first_slot(starts, stride, places[row]), full = slot + lengths[places[row]];
    for (i64 left = begin; left < end; left += WARP) {
      i64 cell = left + lane_id();
      int symbol = cell < end ? symbol_of(cells[cell], columns ? columns[cell] : cell - begin, ptrs,
                                          edges, absent_bins)
                              : -1;
      u32 stored = __ballot_sync(ALL_LANES, symbol >= 0);
      i64 own = slot + __popc(stored & ((1u << lane_id()) - 1));
      if (symbol >= 0 && own < full) put_symbol(words, symbol_bits, own, symbol);
      slot += __popc(stored);
    }
    if (slot != full) atomicMax(changed, 1);
    for (slot = full + lane_id(); slot < first_slot(starts, stride, places[row] + 1); slot += WARP)
      put_symbol(words, symbol_bits, slot, (int)(ptrs[features] + features));
  }
}
