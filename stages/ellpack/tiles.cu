// Bins row-major cells into ByteTiles.
//
// A block keeps one tile of 32 features and strides over runs of 128 rows; the grid is a whole
// number of blocks for each tile. A warp takes four rows at a time and a lane one feature. The
// tile's edges are [edge][feature] in shared memory, so each lane searches within its own bank.
// A run's bins are staged there too, and leave as whole words.
#include "stages/core/backend/numeric.cuh"

constexpr int TILE_WIDTH = 32;
constexpr int RUN = 128;
constexpr int EDGES = 256;
constexpr u32 MISSING_BYTE = 255;

KERNEL_OF(512, 2) bin_cells(const float* __restrict__ values, i64 rows, i64 features,
                            const int* __restrict__ table, u8* cells, int* missing,
                            int* infinities) {
  __shared__ int edges[EDGES * TILE_WIDTH];
  __shared__ u32 quads[TILE_WIDTH][RUN / 4 + 1];  // four rows of a feature; padded against conflicts
  int tile_count = (int)((features + TILE_WIDTH - 1) / TILE_WIDTH), lane = lane_id();
  i64 tile = blockIdx.x % tile_count, feature = tile * TILE_WIDTH + lane;
  i64 runs = (rows + RUN - 1) / RUN;
  for (int edge = threadIdx.x; edge < EDGES * TILE_WIDTH; edge += blockDim.x)
    edges[edge] = table[tile * EDGES * TILE_WIDTH + edge];

  for (i64 run = blockIdx.x / tile_count; run < runs; run += gridDim.x / tile_count) {
    i64 top = run * RUN;
    __syncthreads();
    for (int quad = threadIdx.x / WARP; quad < RUN / 4; quad += blockDim.x / WARP) {
      i64 row = top + 4 * quad;
      float x[4];
#pragma unroll
      for (int step = 0; step < 4; ++step)
        x[step] = row + step < rows && feature < features ? values[(row + step) * features + feature]
                                                          : __int_as_float(0x7fc00000);
      u32 word = 0, gaps = 0;
#pragma unroll
      for (int step = 0; step < 4; ++step) {
        int key = ordered_key(x[step]), bin = 0;
#pragma unroll
        for (int half = EDGES / 2; half; half /= 2)
          bin += edges[(bin + half - 1) * TILE_WIDTH + lane] <= key ? half : 0;
        if (key == 0x7f800000 || key == -0x7f800000) atomicMax(infinities, 1);
        word |= (is_missing(x[step]) ? MISSING_BYTE : (u32)bin) << 8 * step;
        gaps |= (u32)(is_missing(x[step]) && feature < features) << 8 * step;
      }
      quads[lane][quad] = word;
      gaps = warp_sum(gaps);
      int row_gaps = lane < 4 && row + lane < rows ? gaps >> 8 * lane & 0xff : 0;
      if (row_gaps) atomicAdd(missing + row + lane, row_gaps);
    }
    __syncthreads();

    u32* tile_words = (u32*)(cells + (top * tile_count + tile) * TILE_WIDTH);
    for (int word = threadIdx.x; word < RUN * TILE_WIDTH / 4; word += blockDim.x) {
      int row = word / (TILE_WIDTH / 4), left = word % (TILE_WIDTH / 4) * 4;
      u32 bins = 0;
#pragma unroll
      for (int step = 0; step < 4; ++step)
        bins |= (quads[left + step][row / 4] >> 8 * (row % 4) & 0xff) << 8 * step;
      if (top + row < rows) tile_words[(row * tile_count * TILE_WIDTH + left) / 4] = bins;
    }
  }
}

// Copies a batch's rows to rows `places` of a larger page, a word to a thread.
KERNEL place_rows(const u8* bins, i64 rows, i64 row_bytes, const i64* places, u8* whole) {
  i64 words = row_bytes / 4;
  FOR_EACH(word, rows * words) ((u32*)whole)[places[word / words] * words + word % words] = ((const u32*)bins)[word];
}
