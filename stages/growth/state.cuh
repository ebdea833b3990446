// What a growing tree keeps on the device.
//
// Nodes are numbered level by level, so a level is a range of ids, and a node's place in that
// range is its slot. Siblings hold slots 2p and 2p + 1.
//
// Rows are never reordered. Each row holds the id of the node that it has reached, and the top
// bit of that id marks a row that is idle: left out of the sample, or without any gradient.
//
// A node's histogram is int64 [tile row][gradient, hessian][32 lanes]. A lane is one feature of a
// tile, and tile t has rows tile_starts[t] to tile_starts[t + 1], one for each bin. A categorical
// feature with more bins than a byte holds would make its whole tile as tall, so it is folded: its
// lane stays empty, and its bins fill rows of their own before the first tile, 32 to a row.
#pragma once
#include "stages/core/backend/common.cuh"

#ifndef NODE_ID
#define NODE_ID u16
#endif

constexpr u32 IDLE = 1u << (8 * sizeof(NODE_ID) - 1);
constexpr int TILE_WIDTH = 32;
constexpr int MISSING_BYTE = 255;
constexpr int HISTOGRAM_ROW = 2 * TILE_WIDTH;
constexpr int GROUP_WIDTH = 8;  // lanes that share one candidate
constexpr int LIMB_BITS = 15;

struct Rules {
  double learning_rate;
  double reg_lambda;
  double reg_alpha;
  double min_child_weight;
  double max_delta_step;
  double min_split_loss;
  double cat_smooth;
  double cat_l2;
  double rare_rows;
  int max_leaves;
  int clips_weights;
  int max_cat_to_onehot;
  int max_cat_threshold;
};

// What one step of an integer sum is worth in this tree.
struct Scale {
  double gradient_unit;
  double hessian_unit;
  int limbs;
  int finite;
};

struct Level {
  int first;
  int nodes;
};

// The part of a node that matters only while the tree grows.
struct alignas(16) NodeState {
  u64 best;  // split_key of the best candidate, or 0
  i64 gradient;
  i64 hessian;
  double weight;
  double score;
  double lower;  // monotone constraints keep the children's weights in [lower, upper]
  double upper;
  int parent;
  int place;    // which of the level's histograms is this node's
  int sibling;  // the place to subtract from the parent's histogram; -1 if built from rows
  int parent_place;
  int turn;     // under lossguide, how many splits come before this node's
};

struct Candidate {
  i64 left_gradient;
  i64 left_hessian;
  int bin;  // the last that goes left
  int default_left;
};

// How the rows in one slot move on.
struct Route {
  int feature;   // -1: they stay
  int bin;       // the last that goes left, or the first word of the set that goes right
  u32 children;  // which pair of the next level they are, above three flags
};
constexpr u32 RIGHT_IS_LIGHTER = 1, MISSING_GOES_RIGHT = 2, CATEGORICAL = 4;
constexpr int FLAG_BITS = 3;

// The entries that hold one node's rows; see lists.cuh.
struct alignas(8) List {
  int begin;
  int end;
};

// From a feature's first gradient to that of `bin`.
HELPER int bin_word(int bin, bool folded) {
  return folded ? bin / TILE_WIDTH * HISTOGRAM_ROW + bin % TILE_WIDTH : bin * HISTOGRAM_ROW;
}

// Orders splits by gain, then by lane, and lanes are in feature order.
HELPER u64 split_key(float gain, int lane) { return (u64)__float_as_int(gain) << 32 | (u32)~lane; }
HELPER float key_gain(u64 key) { return __int_as_float((int)(key >> 32)); }
HELPER int key_lane(u64 key) { return ~(int)key; }

// The index of the first of the ascending `values` that is not below `bar`, or of the last.
HELPER int first_not_below(const int* values, int count, int bar) {
  int low = 0;
  for (int high = count - 1; low < high;) {
    int middle = (low + high) / 2;
    if (values[middle] < bar) low = middle + 1;
    else high = middle;
  }
  return low;
}
