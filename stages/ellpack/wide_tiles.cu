// Bins row-major cells into WideTiles. A warp takes a row, and a lane every 32nd cell of it.
#include "stages/ellpack/bins.cuh"

#ifndef CELL
#define CELL u16
#endif

// Row r goes to row `places[r]` of `cells`, which is `width` wide and starts with every bit set.
// `present` gets the number of its values that are not missing.
KERNEL bin_wide_cells(const float* values, i64 rows, i64 features, const i64* ptrs, const int* edges, const i64* places,
                      i64 width, CELL* cells, const int* folded_places, i64 padded_rows, u16* folded, int* present,
                      int* infinities) {
  FOR_EACH_WARP(row, rows) {
    int count = 0;
    for (i64 feature = lane_id(); feature < features; feature += WARP) {
      float x = values[row * features + feature];
      if (is_missing(x)) continue;
      if ((__float_as_int(x) & 0x7fffffff) == 0x7f800000) atomicMax(infinities, 1);
      int bin = bin_of(x, feature, ptrs, edges), place = folded_places[feature];
      if (place < 0) cells[places[row] * width + feature] = bin;
      else folded[place * padded_rows + places[row]] = bin;
      ++count;
    }
    count = warp_sum(count);
    if (lane_id() == 0) present[row] = count;
  }
}
