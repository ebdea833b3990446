// A tree node, as grown, stored and scored. The root is node 0.
#pragma once

struct Node {
  int feature;  // -1 in a leaf
  int left;     // the right child is left + 1; -1 in a leaf
  float threshold;  // a numeric value goes left when it is below this
  float value;      // what the node adds to the score as a leaf, learning rate included
  float gain;
  float cover;           // the sum of hessians
  int category_start;    // first word of the bit set of codes that go right
  short category_words;  // 0 in a numeric split
  short default_left;    // where a missing value goes
};
