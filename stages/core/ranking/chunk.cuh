// A warp's work item: 32 consecutive places of one query, or fewer at the query's end.
#pragma once

struct alignas(16) Chunk {
  int query;
  int start;   // the query's first row
  int size;    // the query's rows
  int offset;  // the chunk's first place within the query, a multiple of 32
};
