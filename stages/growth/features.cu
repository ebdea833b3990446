// Which features a tree and its nodes may use.
#include "stages/growth/state.cuh"
#include "stages/node.cuh"

// Lanes stay where they are, and those of features outside the ascending `chosen` become -1.
KERNEL mask_lanes(const int* chosen, int count, int lanes, int* features) {
  FOR_EACH(lane, lanes) features[lane] = chosen[first_not_below(chosen, count, lane)] == lane ? lane : -1;
}

// Copies the chosen columns into tiles of their own. A thread transposes 4 rows of one tile.
KERNEL_OF(256, 2)
compact_tiles(const int* __restrict__ chosen, int count, const u8* __restrict__ columns, i64 rows,
              i64 padded_rows, u8* __restrict__ tiles) {
  i64 quads = (rows + 3) / 4;
  FOR_EACH(item, quads * ((count + TILE_WIDTH - 1) / TILE_WIDTH)) {
    int tile = item / quads;
    i64 row = item % quads * 4;
    u32 words[TILE_WIDTH];
#pragma unroll
    for (int i = 0; i < TILE_WIDTH; ++i) {
      int lane = tile * TILE_WIDTH + i;
      words[i] = lane < count ? *(const u32*)(columns + chosen[lane] * padded_rows + row) : ~0u;
    }
#pragma unroll
    for (int r = 0; r < 4; ++r) {
      u32 out[8], pick = r | (4 + r) << 4;
#pragma unroll
      for (int i = 0; i < 8; ++i)
        out[i] = __byte_perm(__byte_perm(words[4 * i], words[4 * i + 1], pick),
                             __byte_perm(words[4 * i + 2], words[4 * i + 3], pick), 0x5410);
      if (row + r >= rows) break;
      uint4* halves = (uint4*)(tiles + (tile * rows + row + r) * TILE_WIDTH);
      halves[0] = make_uint4(out[0], out[1], out[2], out[3]);
      halves[1] = make_uint4(out[4], out[5], out[6], out[7]);
    }
  }
}

// A node may use the features on its path, and those of every group that holds the whole path.
// `members` is [group][feature], and a thread takes one slot and feature.
KERNEL permit_features(const Level* level, const Bud* buds, const Node* nodes, const bool* members,
                       int groups, int feature_count, u8* permitted) {
  FOR_EACH(item, (i64)level->nodes * feature_count) {
    int parent = buds[level->first + item / feature_count].parent, feature = item % feature_count;
    bool allowed = parent < 0;
    for (int above = parent; above >= 0; above = buds[above].parent) allowed |= nodes[above].feature == feature;
    for (int group = 0; group < groups && !allowed; ++group) {
      const bool* member = members + (i64)group * feature_count;
      allowed = member[feature];
      for (int above = parent; above >= 0 && allowed; above = buds[above].parent)
        allowed = member[nodes[above].feature];
    }
    permitted[item] = allowed;
  }
}
