// Finds a value's bin by bisection. `edges` are the keys of all features' cuts, which `ptrs` divides.
#pragma once
#include "stages/core/backend/numeric.cuh"

HELPER int bin_of(float x, i64 feature, const i64* ptrs, const int* edges) {
  int key = ordered_key(x), first = (int)ptrs[feature], cut = first;
  for (int high = (int)ptrs[feature + 1] - 1; cut < high;) {
    int middle = cut + (high - cut) / 2;
    if (edges[middle] <= key) cut = middle + 1;
    else high = middle;
  }
  return cut - first;
}
