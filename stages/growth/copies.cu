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

// Only the chosen features, row-major. A thread keeps four lanes and strides over rows, so the
// grid must have a thread for every four lanes.
KERNEL select_cells(const u8* __restrict__ cells, i64 rows, i64 row_bytes, const int* chosen, int count,
                    u8* __restrict__ selected) {
  int words = (count + TILE_WIDTH - 1) / TILE_WIDTH * TILE_WIDTH / 4, word = thread_id() % words;
  i64 step = thread_count() / words;
  if (thread_id() / words >= step) return;
  int features[4];
  for (int i = 0; i < 4; ++i) features[i] = 4 * word + i < count ? chosen[4 * word + i] : -1;
#pragma unroll 4
  for (i64 row = thread_id() / words; row < rows; row += step) {
    u32 bytes = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) bytes |= (u32)(features[i] < 0 ? MISSING_BYTE : cells[row * row_bytes + features[i]]) << 8 * i;
    ((u32*)selected)[row * words + word] = bytes;
  }
}
