// Discounted cumulative gain, for the kernels of objectives and metrics.
#pragma once
#include "stages/core/backend/numeric.cuh"

// 2^label - 1, exact for whole labels, or the label itself.
HELPER double gain_of(float label, bool exponential) {
  double grade = to_float(label);
  if (!exponential) return grade;
  double whole = floor(grade);
  double fraction = grade == whole ? 1.0 : portable_exp((grade - whole) * LN2);
  return power_of_two((int)whole) * fraction - 1.0;
}

// The whole warp calls this for one query. Lane l adds ranks l, l + 32, ... and a butterfly joins
// the lanes, an order that the CPU repeats.
HELPER double query_dcg(const int* order, i64 start, i64 end, i64 cutoff, const float* labels,
                        const double* discounts, bool exponential) {
  i64 ranks = end - start < cutoff ? end - start : cutoff;
  double sum = 0.0;
  for (i64 rank = lane_id(); rank < ranks; rank += WARP)
    sum += gain_of(labels[order[start + rank]], exponential) * discounts[rank];
  return warp_sum(sum);
}
