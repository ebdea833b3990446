// Reads row-major cells, or sparse rows, into one list of entries for each feature.
//
// A thread takes one feature of a run of 32 rows. Neighbouring threads take neighbouring features,
// so a warp reads along rows. Of sparse rows, a warp takes one and a lane a stored value.
// Cells that are missing, zero or in a row of weight 0 get no entry.
// The order within a list is arbitrary: it is sorted next.
#include "stages/core/backend/numeric.cuh"
#include "stages/cuts/entry.cuh"

constexpr int RUN = 32;
constexpr int INFINITE_KEY = 0x7f800000;

KERNEL count_cells(const float* __restrict__ cells, i64 rows, i64 features,
                   const i64* __restrict__ weights, i64* lengths, i64* zero_weights,
                   i64* infinities) {
  // A thread stays with one feature where the grid allows, and so adds to its totals once.
  i64 lanes = thread_count() > features ? thread_count() / features : 1;
  FOR_EACH(task, lanes * features) {
    i64 feature = task % features, length = 0, zero_weight = 0, infinite = 0;
#pragma unroll 4
    for (i64 row = task / features; row < rows; row += lanes) {
      float x = cells[row * features + feature];
      i64 weight = weights ? weights[row] : 1;
      int key = ordered_key(x);
      infinite += key == INFINITE_KEY || key == -INFINITE_KEY;
      zero_weight += key == 0 ? weight : 0;
      length += key != 0 && weight != 0 && !is_missing(x);
    }
    if (length) atomic_add(lengths + feature, length);
    if (zero_weight) atomic_add(zero_weights + feature, zero_weight);
    if (infinite) atomic_add(infinities + feature, infinite);
  }
}

// `starts`, `filled` and `entries` begin at feature `first`.
KERNEL gather_entries(const float* __restrict__ cells, i64 rows, i64 features,
                      const i64* __restrict__ weights, i64 first, i64 width, const i64* starts,
                      i64* filled, int row_bits, ENTRY* entries) {
  FOR_EACH(task, (rows + RUN - 1) / RUN * width) {
    i64 feature = task % width, top = task / width * RUN;
    int keys[RUN], length = 0;
#pragma unroll
    for (int step = 0; step < RUN; ++step) {
      i64 row = top + step;
      bool counts = row < rows && (!weights || weights[row] != 0);
      float x = counts ? cells[row * features + first + feature] : 0.0f;
      keys[step] = is_missing(x) ? 0 : ordered_key(x);
      length += keys[step] != 0;
    }
    if (!length) continue;
    ENTRY* next = entries + (starts[feature] - starts[0]) + atomic_add(filled + feature, length);
#pragma unroll
    for (int step = 0; step < RUN; ++step)
      if (keys[step]) *next++ = make_entry(feature, keys[step], top + step, row_bits);
  }
}

// Where absent cells are zero, `zero_weights` starts at the weight of all rows.
KERNEL count_sparse(const i64* row_starts, const int* columns, const float* cells, i64 rows,
                    int absent_is_zero, const i64* weights, i64* lengths, i64* zero_weights,
                    i64* infinities) {
  FOR_EACH_WARP(row, rows) {
    i64 weight = weights ? weights[row] : 1;
    for (i64 cell = row_starts[row] + lane_id(); cell < row_starts[row + 1]; cell += WARP) {
      int feature = columns[cell], key = ordered_key(cells[cell]);
      i64 zero_weight = weight * ((key == 0) - absent_is_zero);
      if (key != 0 && weight != 0 && !is_missing(cells[cell])) atomic_add(lengths + feature, 1);
      if (zero_weight) atomic_add(zero_weights + feature, zero_weight);
      if (key == INFINITE_KEY || key == -INFINITE_KEY) atomic_add(infinities + feature, 1);
    }
  }
}

KERNEL gather_sparse(const i64* row_starts, const int* columns, const float* cells, i64 rows,
                     const i64* weights, i64 first, i64 width, const i64* starts, i64* filled,
                     int row_bits, ENTRY* entries) {
  FOR_EACH_WARP(row, rows) {
    if (weights && weights[row] == 0) continue;
    for (i64 cell = row_starts[row] + lane_id(); cell < row_starts[row + 1]; cell += WARP) {
      i64 feature = columns[cell] - first;
      if (feature < 0 || feature >= width) continue;
      int key = ordered_key(cells[cell]);
      if (key == 0 || is_missing(cells[cell])) continue;
      i64 place = starts[feature] - starts[0] + atomic_add(filled + feature, 1);
      entries[place] = make_entry(feature, key, row, row_bits);
    }
  }
}
