// The draw of extremely randomised trees.
#pragma once
#include "stages/core/backend/random.cuh"

// From 0 to choices - 1. `key` is that of the tree's output.
HELPER int random_choice(u64 key, i64 round, int node, int feature, int choices) {
  return (int)((random_bits(random_bits(random_bits(key, round), node), feature) >> 32) * (u64)choices >> 32);
}
