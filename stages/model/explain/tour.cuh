// A depth-first tour of each tree's splits, which every row takes in step. tour.py lays it out.
//
// A feature j on a leaf's path has the factor f_j(t) = z_j (1 - t) + o_j t, where z_j is the share
// of cover that its splits send down the path, and o_j is 1 if they all send the row down it and 0
// if not. The leaf gives feature i the integral over [0, 1] of value * (o_i - z_i) / f_i * prod f_j.
// That is a polynomial, so Gauss-Legendre quadrature is exact: POINTS points for every 2 * POINTS
// distinct features. A tour multiplies factors on its way down and adds up leaves on its way back.
#pragma once
#include "stages/core/backend/common.cuh"

constexpr int POINTS = 4;

// A twig is a split of two leaves. Any other split is opened and later closed, and is swapped
// between its two subtrees if neither is a leaf.
constexpr int TWIG = 0, OPEN = 1, SWAP = 2, CLOSE = 3;
constexpr int ACTION = 3, DEFAULT_LEFT = 4, CATEGORICAL = 8, SLOT_SHIFT = 4;

// A row's state at a split is the side it takes, 0 or 1, or else ASTRAY: an earlier split on the
// same feature has sent it off this path.
constexpr int ASTRAY = 2, STATES = 3;

// A split's weights are float (PARTS, STATES, POINTS). Factors apply on the way down, to the side
// toured first and to the other. Credits apply on the way back, to the side toured last and to the
// other. A twig holds both sides together, in FACTOR and CREDIT.
constexpr int FACTOR = 0, CREDIT = 1, OTHER_FACTOR = 2, OTHER_CREDIT = 3, PARTS = 4;

struct alignas(16) Visit {
  int split;    // counted within the tree
  int operand;  // a numeric split's key, or a categorical split's node
  int code;     // the action and flags, then the feature's slot
  u16 level;
  short earlier;  // 2 * level + side of the nearest split above on the same feature, or -1
};

struct Split {
  double before;  // z of the feature, from the splits above
  double left_share;
  double right_share;
  double left_value;  // a leaf's value in fixed-point units; 1 for a subtree
  double right_value;
  int left_is_leaf;
  int right_is_leaf;
};

// One tree at POINTS of its quadrature's points.
struct Tour {
  i64 first_visit;
  i64 visits;
  i64 first_split;
  i64 splits;
  i64 first_weight;  // counted in splits
  i64 first_point;
  i64 first_word;  // of the tree's category sets
  i64 output;
};
