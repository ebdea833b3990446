// Reads one lane of a node's histogram: built from rows, or its parent's less its sibling's.
#pragma once
#include "stages/growth/state.cuh"

struct Sums {
  i64 gradient, hessian;

  __device__ Sums operator+(Sums other) const { return {gradient + other.gradient, hessian + other.hessian}; }
  __device__ Sums operator-(Sums other) const { return {gradient - other.gradient, hessian - other.hessian}; }
  __device__ bool any() const { return gradient | hessian; }
};

struct Lane {
  const i64* whole;
  const i64* less;

  __device__ Sums at(int bin) const {
    int word = bin * HISTOGRAM_ROW;
    Sums sums = {__ldg(whole + word), __ldg(whole + word + TILE_WIDTH)};
    return less ? sums - Sums{__ldg(less + word), __ldg(less + word + TILE_WIDTH)} : sums;
  }
};

HELPER i64 histogram_words(const int* tile_starts, int lanes) {
  return (i64)tile_starts[(lanes + TILE_WIDTH - 1) / TILE_WIDTH] * HISTOGRAM_ROW;
}

HELPER i64 lane_offset(const int* tile_starts, int lane) {
  return (i64)tile_starts[lane / TILE_WIDTH] * HISTOGRAM_ROW + lane % TILE_WIDTH;
}

// `parents` and `histograms` point at the lane in the first histogram of their levels.
HELPER Lane lane_of(const Bud& bud, const i64* parents, const i64* histograms, i64 words_each, int first_slot) {
  if (bud.sibling < 0) return {histograms + (bud.place - first_slot) * words_each, nullptr};
  return {parents + bud.parent_place * words_each, histograms + bud.sibling * words_each};
}
