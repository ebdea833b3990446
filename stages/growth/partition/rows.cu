// Moves rows down one level, and lists the rows of the nodes whose histograms are to be built.
// A thread takes one run of rows.
#include "stages/growth/partition/route.cuh"

#ifndef CELL
#define CELL u8
#endif

// `cells` holds padded columns, or else rows, `stride` apart.
KERNEL_OF(MOST_THREADS, 4)
route_rows(const Routing routing, const u8* cells, bool by_columns, u32 stride) {
  move_rows<0xff>(routing, [&](u32 first, const Way(&ways)[RUN], u32(&bins)[RUN]) {
    if (by_columns) {
#pragma unroll
      for (int i = 0; i < RUN; ++i) bins[i] = __ldg(cells + first + (u64)ways[i].feature * stride + i);
      return;
    }
#pragma unroll
    for (int i = 0; i < RUN; ++i)
      bins[i] = ways[i].step && first + i < routing.rows ? __ldg(cells + (u64)(first + i) * stride + ways[i].feature) : 0;
  });
}

// The same for WideTiles, or for a copy of their `bins` by columns. The two steps find a cell.
KERNEL_OF(MOST_THREADS, 4)
route_wide_rows(const Routing routing, const CELL* cells, u32 row_step, u32 feature_step, const int* folded_places,
                u32 padded_rows, const u16* folded) {
  move_rows<0xffff>(routing, [&](u32 first, const Way(&ways)[RUN], u32(&bins)[RUN]) {
#pragma unroll
    for (int i = 0; i < RUN; ++i) {
      const u32 row = min(first + i, (u32)routing.rows - 1), feature = ways[i].feature;
      const int place = __ldg(folded_places + feature);
      const CELL cell = __ldg(cells + (u64)row * row_step + (u64)feature * feature_step);
      bins[i] = place >= 0 ? __ldg(folded + (u64)place * padded_rows + row) : cell == (CELL)~0 ? 0xffff : cell;
    }
  });
}

// Lists the rows of every node of a level that they have already reached.
KERNEL_OF(MOST_THREADS, 4)
list_rows(const Level* level, i64 rows, const NODE_ID* row_nodes, const u32* high, List* lists, u32* entries) {
  if (!level->nodes || !rows) return;
  const i64 run = min(thread_id(), (rows - 1) / RUN);
  const Run<NODE_ID> ids = ((const Run<NODE_ID>*)row_nodes)[run];
  int jobs[RUN];
#pragma unroll
  for (int i = 0; i < RUN; ++i) jobs[i] = run != thread_id() || ids.of[i] & IDLE ? -1 : max((int)ids.of[i] - level->first, -1);
  list_run(jobs, level->nodes, true, ((const Run<u32>*)high)[run], lists, entries);
}
