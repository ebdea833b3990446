// Spells bit-packed rows out, a cell for every feature. A thread takes a row.
#include "stages/ellpack/packed.cuh"
#include "stages/growth/structs.cuh"

#ifndef CELL
#define CELL u8
#endif

constexpr int RUN = 16 / sizeof(CELL);

struct alignas(16) Run {
  CELL of[RUN];
};

// `cells` and `folded` are those of WideTiles.
KERNEL unpack_rows(const PackedPage page, i64 rows, int features, int width, CELL* cells, const int* folded_places,
                   i64 padded_rows, u16* folded) {
  FOR_EACH(row, rows) {
    i64 slot = first_slot(page.row_starts, page.stride, row), end = first_slot(page.row_starts, page.stride, row + 1);
    auto take = [&] { return slot < end ? symbol_at(page.words, page.symbol_bits, slot++) : 0x7fffffff; };
    int symbol = take();
    for (int first = 0; first < width; first += RUN) {
      Run run;
#pragma unroll
      for (int i = 0; i < RUN; ++i) {
        int feature = first + i, bin = -1;
        if (feature < features) {
          int missing = page.cut_starts[feature + 1] + feature;
          bin = symbol > missing ? page.absent_bins[feature]
              : symbol == missing ? -1 : symbol - feature - (int)page.cut_starts[feature];
          if (symbol <= missing) symbol = take();
          if (folded_places[feature] >= 0) {
            folded[folded_places[feature] * padded_rows + row] = bin;
            bin = -1;
          }
        }
        run.of[i] = bin;
      }
      *(Run*)(cells + row * width + first) = run;
    }
  }
}
