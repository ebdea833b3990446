// Moves bit-packed rows down one level, and lists them. A thread takes one run of rows.
#include "stages/ellpack/packed.cuh"
#include "stages/growth/partition/route.cuh"

KERNEL_OF(MOST_THREADS, 4)
route_packed_rows(const Routing routing, const PackedPage page) {
  move_rows<~0u>(routing, [&](i64 first, const Way(&ways)[RUN], u32(&bins)[RUN]) {
#pragma unroll
    for (int i = 0; i < RUN; ++i) {
      const int feature = ways[i].feature;
      bins[i] = !ways[i].step || first + i >= routing.rows ? 0
              : packed_bin(page.words, page.symbol_bits, page.row_starts, page.stride, first + i,
                           page.cut_starts[feature] + feature, page.cut_starts[feature + 1] - page.cut_starts[feature],
                           page.absent_bins[feature]);
    }
  });
}
