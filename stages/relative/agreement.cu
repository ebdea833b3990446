// Sums each column's products with the labels, where both are z-scores within their queries.
//
// `scaled` is (rows, columns). A thread takes one column in every `stripes`-th row. A column's
// `totals` are that sum, as an integer, and the count of its cells that are neither 0 nor missing.
#include "stages/core/backend/numeric.cuh"

// A query's products add up to no more than its rows, so 2^31 rows cannot overflow.
constexpr double UNITS = 1 << 24;

KERNEL add_agreement(i64* totals, const float* scaled, const float* labels, i64 rows, i64 columns,
                     i64 stripes) {
  FOR_EACH(item, stripes * columns) {
    i64 column = item % columns, sum = 0, count = 0;
    for (i64 row = item / columns; row < rows; row += stripes) {
      float value = scaled[row * columns + column];
      if (is_missing(value) || value == 0) continue;
      sum += (i64)((double)value * (double)labels[row] * UNITS);
      ++count;
    }
    if (sum) atomic_add(totals + 2 * column, sum);
    if (count) atomic_add(totals + 2 * column + 1, count);
  }
}
