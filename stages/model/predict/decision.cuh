// Reads a row's feature as an ordered key, and decides which way it goes at a split.
#pragma once
#include "stages/core/backend/numeric.cuh"
#include "stages/core/node.cuh"

constexpr int MISSING_KEY = 0x7fffffff;

// Dense rows of `width` values, or compressed rows when there are `starts`.
struct Rows {
  const float* values;
  const i64* starts;
  const int* features;
  i64 width;
  bool absent_is_zero;
};

HELPER int key_of(float value) { return is_missing(value) ? MISSING_KEY : ordered_key(value); }

HELPER int dense_key(const Rows& data, i64 row, int feature) {
  return key_of(__ldg(data.values + row * data.width + feature));
}

HELPER int feature_key(const Rows& data, i64 row, int feature) {
  if (!data.starts) return dense_key(data, row, feature);
  i64 low = data.starts[row], high = data.starts[row + 1];
  while (low < high) {
    i64 middle = (low + high) / 2;
    int found = data.features[middle];
    if (found == feature) return key_of(data.values[middle]);
    if (found < feature) low = middle + 1;
    else high = middle;
  }
  return data.absent_is_zero ? 0 : MISSING_KEY;
}

// Negative codes, and codes past the set's last word, are not in it.
HELPER bool in_category_set(int key, const u32* set, int words) {
  if (key < 0 || key >= ordered_key(32.0f * words)) return false;
  int code = (int)__int_as_float(key);
  return set[code / 32] >> code % 32 & 1;
}

// `categories` are the words of the node's tree.
HELPER bool goes_right(const Node& node, const u32* categories, int key) {
  if (key == MISSING_KEY) return !node.default_left;
  if (!node.category_words) return key >= ordered_key(node.threshold);
  return in_category_set(key, categories + node.category_start, node.category_words);
}
