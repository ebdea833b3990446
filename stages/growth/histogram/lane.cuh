// Reads one lane of a node's histogram: built from rows, or its parent's less its sibling's.
#pragma once
#include "stages/growth/structs.cuh"

struct alignas(16) Sums {
  i64 gradient, hessian;

  __device__ Sums operator+(Sums other) const { return {gradient + other.gradient, hessian + other.hessian}; }
  __device__ Sums operator-(Sums other) const { return {gradient - other.gradient, hessian - other.hessian}; }
  __device__ bool any() const { return gradient | hessian; }
};

struct Lane {
  const i64* whole;
  const i64* less;

  __device__ Sums at(int bin) const { return at_word(bin * HISTOGRAM_ROW); }
  __device__ Sums at_word(int word) const {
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

// Where lanes are packed and the feature has none, this is another feature's.
HELPER int lane_of_feature(const LaneTables& tables, int feature) {
  return tables.lane_count == tables.feature_count ? feature : first_not_below(tables.features, tables.lane_count, feature);
}

// `offset` is the lane's first word in a histogram of `words_each`.
HELPER Lane lane_of(const NodeBatch& batch, const NodeState& state, i64 offset, i64 words_each) {
  const i64 *parents = batch.parents + offset, *histograms = batch.histograms + offset;
  if (state.sibling < 0) return {histograms + (state.place - batch.first_slot) * words_each, nullptr};
  return {parents + state.parent_place * words_each, histograms + state.sibling * words_each};
}

HELPER void store(i64* lane, int bin, Sums sums) {
  lane[bin * HISTOGRAM_ROW] = sums.gradient;
  lane[bin * HISTOGRAM_ROW + TILE_WIDTH] = sums.hessian;
}
