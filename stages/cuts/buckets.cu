// Counts cells into the buckets of the open ranges of keys; see counting.py.
//
// Dense cells (null `row_starts`): a thread keeps one feature and strides over rows, so a warp reads
// along rows. Sparse: a warp takes a row. Feature f's ranges are firsts[f] to firsts[f + 1], and
// hold neither zero nor the key of an infinity or a NaN. A range has `per_range` buckets.
#include "stages/core/backend/numeric.cuh"

struct Ranges {
  const int *firsts, *lows, *highs, *widths;
  i64 per_range;
};

// -1 for a key outside every range.
HELPER i64 bucket_of(const Ranges& ranges, i64 feature, int key) {
  int range = ranges.firsts[feature], end = ranges.firsts[feature + 1];
  if (key == 0) return -1;
  for (int high = end; range < high;) {
    int middle = range + (high - range) / 2;
    if (ranges.highs[middle] < key) range = middle + 1;
    else high = middle;
  }
  if (range == end || key < ranges.lows[range]) return -1;
  u32 offset = key - ranges.lows[range];
  i64 first = range * ranges.per_range;
  if (key == ranges.highs[range]) return first + ranges.per_range - 1;
  return offset ? first + 1 + offset / (u32)ranges.widths[range] : first;
}

// A stale read costs a needless atomic, and no more.
HELPER void widen(int* least, int* greatest, int key) {
  if (key < *least) atomicMin(least, key);
  if (key > *greatest) atomicMax(greatest, key);
}

KERNEL fill_buckets(const i64* row_starts, const int* columns, const float* __restrict__ cells,
                    i64 rows, i64 features, const i64* __restrict__ weights,
                    const int* __restrict__ firsts, const int* __restrict__ lows,
                    const int* __restrict__ highs, const int* __restrict__ widths, i64 per_range,
                    i64* totals, int* least, int* greatest) {
  Ranges ranges = {firsts, lows, highs, widths, per_range};
  if (row_starts) {
    FOR_EACH_WARP(row, rows) {
      i64 weight = weights ? weights[row] : 1;
      for (i64 cell = row_starts[row] + lane_id(); cell < row_starts[row + 1]; cell += WARP) {
        int key = ordered_key(cells[cell]);
        i64 bucket = weight ? bucket_of(ranges, columns[cell], key) : -1;
        if (bucket < 0) continue;
        atomic_add(totals + bucket, weight);
        widen(least + bucket, greatest + bucket, key);
      }
    }
    return;
  }
  i64 lanes = thread_count() > features ? thread_count() / max(features, 1ll) : 1;
  FOR_EACH(task, lanes * features) {
    // Weight waits while the bucket stays the same, which spares a common value most atomics.
    i64 feature = task % features, waiting_bucket = 0, waiting = 0;
    if (firsts[feature] == firsts[feature + 1]) continue;
    for (i64 row = task / features; row < rows; row += lanes) {
      i64 weight = weights ? weights[row] : 1;
      int key = ordered_key(cells[row * features + feature]);
      i64 bucket = weight ? bucket_of(ranges, feature, key) : -1;
      if (bucket < 0) continue;
      widen(least + bucket, greatest + bucket, key);
      if (bucket != waiting_bucket && waiting) atomic_add(totals + waiting_bucket, waiting);
      waiting = (bucket == waiting_bucket ? waiting : 0) + weight;
      waiting_bucket = bucket;
    }
    if (waiting) atomic_add(totals + waiting_bucket, waiting);
  }
}
