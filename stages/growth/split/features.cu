// Which features a tree and its nodes may use.
#include "stages/growth/state.cuh"
#include "stages/core/node.cuh"

// Lanes stay where they are, and those of features outside the ascending `chosen` become -1.
KERNEL mask_lanes(const int* chosen, int count, int lanes, int* features) {
  FOR_EACH(lane, lanes) features[lane] = chosen[first_not_below(chosen, count, lane)] == lane ? lane : -1;
}

// A node may use the features on its path, and those of every group that holds the whole path.
// `members` is [group][feature], and a thread takes one slot and feature.
KERNEL permit_features(const Level* level, const NodeState* states, const Node* nodes, const bool* members,
                       int groups, int feature_count, u8* permitted) {
  FOR_EACH(item, (i64)level->nodes * feature_count) {
    int parent = states[level->first + item / feature_count].parent, feature = item % feature_count;
    bool allowed = parent < 0;
    for (int above = parent; above >= 0; above = states[above].parent) allowed |= nodes[above].feature == feature;
    for (int group = 0; group < groups && !allowed; ++group) {
      const bool* member = members + (i64)group * feature_count;
      allowed = member[feature];
      for (int above = parent; above >= 0 && allowed; above = states[above].parent)
        allowed = member[nodes[above].feature];
    }
    permitted[item] = allowed;
  }
}
