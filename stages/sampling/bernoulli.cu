// Keeps rows by one Bernoulli draw for each row, or for each query. `kept` is (outputs, rows).
#include "stages/core/backend/random.cuh"

// A thread takes a row.
KERNEL mask_rows(u8* kept, i64 outputs, i64 rows, double chance, u64 key, const i64* round,
                 i64 first_row) {
  for (i64 output = 0; output < outputs; ++output) {
    u64 stream = random_bits(random_bits(key, *round), output);
    FOR_EACH(row, rows) kept[output * rows + row] = random_unit(stream, first_row + row) < chance;
  }
}

// A warp takes a query.
KERNEL mask_queries(u8* kept, i64 outputs, i64 rows, const i64* starts, i64 queries, double chance,
                    u64 key, const i64* round, i64 first_query) {
  for (i64 output = 0; output < outputs; ++output) {
    u64 stream = random_bits(random_bits(key, *round), output);
    FOR_EACH_WARP(query, queries) {
      bool keep = random_unit(stream, first_query + query) < chance;
      for (i64 row = starts[query] + lane_id(), end = starts[query + 1]; row < end; row += WARP)
        kept[output * rows + row] = keep;
    }
  }
}
