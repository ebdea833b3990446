// Whole-matrix steps of reading. Both are bound by memory, and run once a batch.
#include "stages/core/backend/common.cuh"

// Copies a batch into the matrix, a thread to a cell of the matrix, so that writes are coalesced.
// A batch stored by column is read across its columns, which the L2 cache absorbs.
// Row r goes to places[r], nowhere if that is negative, or to first + r without places.
// A feature whose code_starts is 0 or more holds indices into codes, counted from there.
KERNEL place_rows(const float* batch, i64 rows, i64 width, int by_column, const i64* places,
                  i64 first, const i64* code_starts, const float* codes, float* matrix) {
  FOR_EACH(cell, rows * width) {
    i64 row = cell / width, feature = cell - row * width;
    i64 place = places ? places[row] : first + row;
    if (place < 0) continue;
    float value = batch[by_column ? feature * rows + row : cell];
    if (code_starts && code_starts[feature] >= 0 && value == value)
      value = codes[code_starts[feature] + (i64)value];
    matrix[place * width + feature] = value;
  }
}

// Counts each feature's missing cells, and marks those that differ anywhere from the first row.
// A thread takes one feature in every `stripes`-th row. Bits are compared, as floats flush.
KERNEL profile_features(const float* matrix, i64 rows, i64 width, i64 stripes, i64* missing,
                        u8* varies) {
  FOR_EACH(item, stripes * width) {
    i64 feature = item % width, gaps = 0;
    u32 first = __float_as_uint(matrix[feature]);
    bool differs = false;
    for (i64 row = item / width; row < rows; row += stripes) {
      u32 bits = __float_as_uint(matrix[row * width + feature]);
      gaps += (bits & 0x7fffffffu) > 0x7f800000u;
      differs |= bits != first && ((bits | first) & 0x7fffffffu) != 0;
    }
    if (gaps) atomic_add(missing + feature, gaps);
    if (differs) varies[feature] = 1;
  }
}
