// Cuts queries into chunks, a warp to a query. `starts` and `chunk_starts` have queries + 1 entries.
#include "stages/core/backend/common.cuh"
#include "stages/core/ranking/chunk.cuh"

KERNEL list_chunks(Chunk* chunks, const i64* starts, const i64* chunk_starts, i64 queries) {
  FOR_EACH_WARP(query, queries) {
    int start = (int)starts[query], size = (int)(starts[query + 1] - start);
    i64 first = chunk_starts[query];
    for (i64 index = first + lane_id(); index < chunk_starts[query + 1]; index += WARP)
      chunks[index] = Chunk{(int)query, start, size, (int)(index - first) * WARP};
  }
}
