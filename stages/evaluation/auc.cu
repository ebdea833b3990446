// The area under the ROC curve, as each positive row's share of the negative weight that it beats.
// `order` holds all rows by descending score. The negative weight through a rank is the sum within
// its tile of 256 ranks, `through`, plus the sum of the tiles before, `tiles`; its last entry is
// the total.
#include "stages/objective/pointwise/softmax.cuh"

constexpr int TILE = 256;

// Threads stride over rows.
KERNEL class_chances(float* chances, const float* margins, i64 classes, i64 rows) {
  FOR_EACH(row, rows) {
    Softmax all = softmax_of(margins, classes, rows, row);
    for (i64 own = 0; own < classes; ++own)
      chances[own * rows + row] = to_float(class_odds(margins[own * rows + row], all.peak) / all.total);
  }
}

// A block of 256 threads takes a tile.
KERNEL sum_tiles(i64* through, i64* tiles, const int* order, const i64* negatives, i64 rows) {
  for (i64 tile = blockIdx.x; tile * TILE < rows; tile += gridDim.x) {
    i64 rank = tile * TILE + threadIdx.x, own = rank < rows ? negatives[order[rank]] : 0, total;
    i64 before = block_prefix(own, total);
    if (rank < rows) through[rank] = before + own;
    if (threadIdx.x == 0) tiles[tile + 1] = total;
  }
}

// One block. tiles[0] stays zero.
KERNEL join_tiles(i64* tiles, i64 count) {
  i64 passed = 0;
  for (i64 base = 0; base < count; base += blockDim.x) {
    i64 tile = base + threadIdx.x, own = tile < count ? tiles[tile] : 0, total;
    i64 before = block_prefix(own, total);
    if (tile < count) tiles[tile] = passed + before + own;
    passed += total;
  }
}

// The negative weight of the rows whose key is above `bar`.
HELPER i64 weight_above(i64 bar, const i64* through, const i64* tiles, const int* order, const float* scores, i64 rows) {
  i64 low = 0, high = rows;
  while (low < high) {
    i64 middle = (low + high) / 2;
    if (ordered_key(scores[order[middle]]) > bar) low = middle + 1;
    else high = middle;
  }
  return low ? tiles[(low - 1) / TILE] + through[low - 1] : 0;
}

// Threads stride over ranks, and write only the rows of class `positive`. A tie counts half.
KERNEL beaten_shares(double* values, const i64* through, const i64* tiles, const int* order,
                     const float* scores, const int* classes, int positive, double factor, i64 rows) {
  i64 total = tiles[(rows + TILE - 1) / TILE];
  FOR_EACH(rank, rows) {
    int row = order[rank];
    if (classes[row] != positive) continue;
    i64 key = ordered_key(scores[row]);
    i64 lost = weight_above(key, through, tiles, order, scores, rows) +
               weight_above(key - 1, through, tiles, order, scores, rows);
    values[row] = (double)(2 * total - lost) / (double)(2 * total) * factor;
  }
}
