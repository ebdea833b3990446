// A row's class probabilities, from margins laid out as [class][row].
#pragma once
#include "stages/core/backend/numeric.cuh"

struct Softmax {
  double peak;   // the largest margin
  double total;  // the sum of exp(margin - peak)
};

HELPER double class_odds(float margin, double peak) { return portable_exp(to_float(margin) - peak); }

HELPER Softmax softmax_of(const float* margins, i64 classes, i64 rows, i64 row) {
  Softmax found = {to_float(margins[row]), 0.0};
  for (i64 other = 1; other < classes; ++other) {
    double margin = to_float(margins[other * rows + row]);
    if (margin > found.peak) found.peak = margin;
  }
  for (i64 other = 0; other < classes; ++other) found.total += class_odds(margins[other * rows + row], found.peak);
  return found;
}
