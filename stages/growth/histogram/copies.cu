// Copies of row-major byte cells that some steps read faster.
#include "stages/growth/state.cuh"

constexpr int RUN = 128;

// Column-major, with each column padded to whole runs. A block of 256 threads turns one tile of
// one run of rows at a time, through shared memory.
KERNEL transpose_cells(const u8* __restrict__ cells, i64 rows, int features, i64 padded_rows, u8* __restrict__ columns) {
  __shared__ u32 staged[TILE_WIDTH][RUN / 4 + 1];
  int tiles = (features + TILE_WIDTH - 1) / TILE_WIDTH;
  for (i64 item = blockIdx.x; item < padded_rows / RUN * tiles; item += gridDim.x) {
    i64 top = item / tiles * RUN;
    int first = item % tiles * TILE_WIDTH, row = threadIdx.x / 2, half = threadIdx.x % 2 * 16;
    uint4 loaded = make_uint4(0, 0, 0, 0);
    if (top + row < rows) loaded = *(const uint4*)(cells + (top + row) * tiles * TILE_WIDTH + first + half);
    u32 words[4] = {loaded.x, loaded.y, loaded.z, loaded.w};
    __syncthreads();
#pragma unroll
    for (int i = 0; i < 16; ++i) ((u8*)staged[half + i])[row] = words[i / 4] >> i % 4 * 8;
    __syncthreads();
    for (int lane = threadIdx.x / WARP; lane < TILE_WIDTH && first + lane < features; lane += blockDim.x / WARP)
      ((u32*)(columns + (first + lane) * padded_rows + top))[lane_id()] = staged[lane][lane_id()];
  }
}

// Only the chosen columns, row-major again. A thread turns 4 rows by 16 lanes, and a warp 32 rows by
// two tiles, so that both its loads and its stores fill whole sectors.
KERNEL_OF(256, 4)
select_cells(const u8* __restrict__ columns, i64 rows, i64 padded_rows, const int* __restrict__ chosen, int count,
             u8* __restrict__ selected) {
  int width = (count + TILE_WIDTH - 1) / TILE_WIDTH * TILE_WIDTH;
  for (int first = lane_id() % 4 * 16; first < width; first += 2 * TILE_WIDTH) {
    int features[16];
#pragma unroll
    for (int i = 0; i < 16; ++i) features[i] = first + i < count ? chosen[first + i] : -1;
    FOR_EACH_WARP(item, padded_rows / WARP) {
      i64 top = item * WARP + lane_id() / 4 * 4;
      u32 words[16];
#pragma unroll
      for (int i = 0; i < 16; ++i)
        words[i] = features[i] < 0 ? ~0u : *(const u32*)(columns + (u64)(u32)features[i] * (u32)padded_rows + top);
#pragma unroll
      for (int row = 0; row < 4; ++row) {
        u32 out[4], pick = row | (4 + row) << 4;
#pragma unroll
        for (int i = 0; i < 4; ++i)
          out[i] = __byte_perm(__byte_perm(words[4 * i], words[4 * i + 1], pick),
                               __byte_perm(words[4 * i + 2], words[4 * i + 3], pick), 0x5410);
        if (top + row < rows) *(uint4*)(selected + (top + row) * width + first) = make_uint4(out[0], out[1], out[2], out[3]);
      }
    }
  }
}
