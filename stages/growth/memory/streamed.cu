// The steps that only streamed pages need.
#include "stages/growth/partition/lists.cuh"

// Empties one page's lists for a level, as expand_level does where there are no pages.
KERNEL open_lists(const Level* level, const NodeState* states, const List* parents, List* lists) {
  FOR_EACH(slot, level->nodes) {
    const NodeState &state = states[level->first + slot], &other = states[level->first + (slot ^ 1)];
    lists[state.place] = empty_list(parents, states[state.parent], state.place > other.place);
  }
}

// Appends a page's rows that are not idle to the sample's page, at the root. `count` goes on past the
// sample's `capacity`, but the rows do not. A warp takes 32 rows, and copies them 16 bytes a lane.
KERNEL gather_sample(const u8* cells, i64 rows, int row_bytes, const NODE_ID* row_nodes, const u32* high,
                     const u32* low, int* count, int capacity, u8* sample_cells, NODE_ID* sample_nodes,
                     u32* sample_high, u32* sample_low) {
  const int quads = row_bytes / 16;
  FOR_EACH_WARP(run, (rows + WARP - 1) / WARP) {
    i64 row = run * WARP + lane_id();
    bool kept = row < rows && !(row_nodes[row] & IDLE);
    u32 votes = __ballot_sync(ALL_LANES, kept);
    int first = __shfl_sync(ALL_LANES, lane_id() == 0 && votes ? atomicAdd(count, __popc(votes)) : 0, 0);
    if (first + __popc(votes) > capacity) continue;
    if (kept) {
      int place = first + __popc(votes & ((1u << lane_id()) - 1));
      sample_nodes[place] = 0;
      sample_high[place] = high[row];
      sample_low[place] = low[row];
    }
    for (i64 place = first; votes; votes &= votes - 1, ++place)
      for (int quad = lane_id(); quad < quads; quad += WARP)
        ((uint4*)sample_cells)[place * quads + quad] = ((const uint4*)cells)[(run * WARP + __ffs(votes) - 1) * quads + quad];
  }
}
