// Sets each value against the others of its feature in its query.
//
// `cells` are (rows, width) and hold whole queries, which begin at `starts`. Column c of `out`,
// (rows, columns), is feature `sources[c]` in form `forms[c]`. Adjacent threads take adjacent
// columns, so their loads and stores coalesce. A missing value stays missing and counts for nothing.
#include "stages/core/backend/numeric.cuh"

// As in forms.py.
constexpr int PLAIN = 0, Z = 1, MINMAX = 2, RANK = 3;
constexpr int MISSING_BITS = 0x7fc00000;
constexpr int LEAST_NORMAL_KEY = 0x00800000, LARGEST_KEY = 0x7f7fffff;

// A subnormal counts as 0, since the GPU flushes it, and an infinity as the largest float.
HELPER double number_of(int key) {
  int size = min(abs(key), LARGEST_KEY);
  double value = size < LEAST_NORMAL_KEY ? 0.0 : (double)__int_as_float(size);
  return key < 0 ? -value : value;
}

// A thread for each query and column. Sums are of integers, so the rows' order does not matter.
KERNEL scale_in_queries(float* out, int columns, const int* sources, const int* forms,
                        const float* cells, i64 width, const i64* starts, i64 queries) {
  FOR_EACH(item, queries * columns) {
    int column = item % columns, form = forms[column];
    i64 first = starts[item / columns], end = starts[item / columns + 1];
    const float* values = cells + sources[column];
    int* bits = (int*)out + column;
    if (form == RANK) continue;
    if (form == PLAIN) {
      for (i64 row = first; row < end; ++row) bits[row * columns] = ((const int*)values)[row * width];
      continue;
    }

    int low = LARGEST_KEY, high = -LARGEST_KEY;
    i64 count = 0;
    for (i64 row = first; row < end; ++row) {
      float value = values[row * width];
      if (is_missing(value)) continue;
      low = min(low, ordered_key(value));
      high = max(high, ordered_key(value));
      ++count;
    }
    double least = number_of(low), range = number_of(high) - least;
    bool varies = count > 1 && range > 0;
    double centre = 0, spread = 1;
    if (form == Z && varies) {
      double scale = power_of_two(61 - binary_exponent((double)count));
      i64 sum = 0, squares = 0;
      for (i64 row = first; row < end; ++row) {
        float value = values[row * width];
        if (!is_missing(value)) sum += (i64)((number_of(ordered_key(value)) - least) / range * scale);
      }
      centre = (double)sum / scale / (double)count;
      for (i64 row = first; row < end; ++row) {
        float value = values[row * width];
        if (is_missing(value)) continue;
        double gap = (number_of(ordered_key(value)) - least) / range - centre;
        squares += (i64)(gap * gap * scale);
      }
      spread = sqrt((double)squares / scale / (double)count);
    }
    for (i64 row = first; row < end; ++row) {
      float value = values[row * width];
      double scaled = form == Z ? 0.0 : 0.5;
      if (varies) scaled = ((number_of(ordered_key(value)) - least) / range - centre) / spread;
      bits[row * columns] = is_missing(value) ? MISSING_BITS : __float_as_int(to_float(scaled));
    }
  }
}

// A thread for each row and each of the `count` columns listed in `ranked`. It compares the
// row with every other, which for lists of usual length is quicker than sorting them.
KERNEL rank_in_queries(float* out, int columns, const int* sources, const int* ranked, int count,
                       const float* cells, i64 width, const i64* starts, i64 queries) {
  FOR_EACH(item, starts[queries] * count) {
    i64 row = item / count;
    int column = ranked[item % count];
    const float* values = cells + sources[column];
    float value = values[row * width];
    if (is_missing(value)) {
      ((int*)out)[row * columns + column] = MISSING_BITS;
      continue;
    }
    i64 query = 0;
    for (i64 after = queries; after - query > 1;) {
      i64 middle = (query + after) / 2;
      if (starts[middle] <= row) query = middle;
      else after = middle;
    }
    int key = ordered_key(value), rank = 0;
    for (i64 other = starts[query], end = starts[query + 1]; other < end; ++other) {
      float rival = __ldg(values + other * width);
      if (!is_missing(rival)) rank += (ordered_key(rival) < key) - (ordered_key(rival) > key);
    }
    out[row * columns + column] = (float)rank;
  }
}
