// Spells bit-packed rows out, a cell for every feature. A thread takes a row.
#include "stages/ellpack/packed.cuh"

#ifndef CELL
#define CELL u8
#endif

constexpr int RUN = 16 / sizeof(CELL);

struct alignas(16) Run {
  CELL of[RUN];
};

// `cells` is [row][width], where a folded feature is missing, as the padding is. `columns` is
// optional, [feature][padded_rows]. A missing cell has every bit set.
KERNEL unpack_rows(const u32* words, int symbol_bits, const i64* row_starts, i64 stride, i64 rows, int features,
                   const i64* cut_starts, const int* absent_bins, const int* folded_rows, int width, CELL* cells,
                   i64 padded_rows, u16* columns) {
  FOR_EACH(row, rows) {
    i64 slot = first_slot(row_starts, stride, row), end = first_slot(row_starts, stride, row + 1);
    auto take = [&] { return slot < end ? symbol_at(words, symbol_bits, slot++) : 0x7fffffff; };
    int symbol = take();
    for (int first = 0; first < width; first += RUN) {
      Run run;
#pragma unroll
      for (int i = 0; i < RUN; ++i) {
        int feature = first + i, bin = -1;
        if (feature < features) {
          int missing = cut_starts[feature + 1] + feature;
          bin = symbol > missing ? absent_bins[feature] : symbol == missing ? -1 : symbol - feature - (int)cut_starts[feature];
          if (symbol <= missing) symbol = take();
          if (columns) columns[feature * padded_rows + row] = bin;
          if (folded_rows[feature] >= 0) bin = -1;
        }
        run.of[i] = bin;
      }
      *(Run*)(cells + row * width + first) = run;
    }
  }
}
