// Sums the listed rows' integer gradients by feature and bin; see spans.cuh for how blocks share the work.
//
// A block sums its tile in 64 KiB of shared memory, int32 [256 bins][gradient, hessian][32 lanes],
// and adds that to the int64 histogram before it can overflow. Two threads take a row, 16 bytes
// each. At step j the warp's row r adds feature j ^ r of each half, so a warp is always on 32
// different banks however skewed the data.
#include "stages/growth/histogram/spans.cuh"

constexpr int HALF = TILE_WIDTH / 2;
constexpr int SHARED_WORDS = 256 * HISTOGRAM_ROW;
constexpr int JOB_COST = 2560;

// The order in which a thread adds its 16 cells.
struct Turn {
  u32 row;
  u32 bytes;            // the selector that puts a word's cells in that order
  u32 lanes[HALF / 2];  // the byte offsets of two steps' lanes
};

HELPER Turn turn_of_thread() {
  Turn turn = {(u32)lane_id() / 2};
  u32 first_lane = lane_id() % 2 * HALF + turn.row;
  turn.bytes = 0x3210 ^ (turn.row & 3) * 0x1111;
#pragma unroll
  for (int step = 0; step < HALF; step += 2) {
    u32 lanes = (step ^ first_lane) * 4 | (step + 1 ^ first_lane) * 4 << 8;
    // The compiler would rather work these out again for every row, but cannot repeat a shuffle.
    turn.lanes[step / 2] = __shfl_sync(ALL_LANES, lanes, lane_id());
  }
  return turn;
}

HELPER void add_half_row(int* sums, const Turn& turn, uint4 cells, u32 limb) {
  // Ordering the bytes by row keeps every register index below a constant.
  u32 words[4] = {cells.x, cells.y, cells.z, cells.w};
  swap_if(turn.row & 8, words[0], words[2]);
  swap_if(turn.row & 8, words[1], words[3]);
  swap_if(turn.row & 4, words[0], words[1]);
  swap_if(turn.row & 4, words[2], words[3]);
#pragma unroll
  for (int word = 0; word < 4; ++word) words[word] = __byte_perm(words[word], 0, turn.bytes);
  int gradient = (int)limb >> 16, hessian = limb & 0xffff;
#pragma unroll
  for (int step = 0; step < HALF; ++step) {
    // One instruction makes the byte offset, bin * 256 + lane * 4.
    u32 offset = __byte_perm(words[step / 4], turn.lanes[step / 2], 0x6604 + step % 2 + (step % 4 << 4));
    int* cell = (int*)((char*)sums + offset);
    atomicAdd(cell, gradient);
    atomicAdd(cell + TILE_WIDTH, hessian);
  }
}

// Bins past a tile's height are empty, but for the last, which holds the missing values.
HELPER void flush(int* sums, i64* histogram, int unit) {
  constexpr int EACH = SHARED_WORDS / THREADS;
  __syncthreads();
  int found[EACH];
#pragma unroll
  for (int i = 0; i < EACH; ++i) {
    found[i] = sums[i * THREADS + threadIdx.x];
    sums[i * THREADS + threadIdx.x] = 0;
  }
  __syncthreads();
  if (threadIdx.x >= THREADS - HISTOGRAM_ROW) found[EACH - 1] = 0;
  histogram += threadIdx.x;
  if (threadIdx.x & TILE_WIDTH) {
#pragma unroll
    for (int i = 0; i < EACH; ++i)
      if (found[i]) atomic_add(histogram + i * THREADS, (u64)(u32)found[i] * (u32)unit);
  } else {
#pragma unroll
    for (int i = 0; i < EACH; ++i)
      if (found[i]) atomic_add(histogram + i * THREADS, (i64)found[i] * unit);
  }
}

// Builds jobs first_job to first_job + most_jobs, as far as they exist, into zeroed histograms.
// Only the twin takes `locks`.
KERNEL_OF(THREADS, 1)
build_histograms(const HistogramJobs work, const u8* cells, int team_size, int lanes, const int* tile_starts,
                 int* locks) {
  extern __align__(16) __shared__ int sums[];
  const int jobs = min(*work.job_count - work.first_job, work.most_jobs), is_wide = work.scale->limbs == 2;
  const int tiles = (lanes + TILE_WIDTH - 1) / TILE_WIDTH, height = tile_starts[tiles];
  const int passes = (tiles + team_size - 1) / team_size << is_wide;
  for_each_span(work.lists + work.first_job, jobs, passes, team_size, JOB_COST, sums, SHARED_WORDS,
                [&](int job, int pass, int member, int begin, int end) {
    const int tile = (pass >> is_wide) * team_size + member, is_low = pass & is_wide;
    if (tile >= tiles) return;
    const uint4* own = (const uint4*)cells + 2 * tile + threadIdx.x % 2;
    const int first_row = tile_starts[tile];
    const Turn turn = turn_of_thread();
    // Cells are read as a stream, which leaves the cache to the lists and the histograms.
    for_each_row(work.entries, limbs_of(work, is_low), begin + threadIdx.x / 2, end, THREADS / 2,
                 [&](u32 row) { return __ldcs(own + (u64)row * (u32)(2 * tiles)); },
                 [&](uint4 loaded, u32 limb) { add_half_row(sums, turn, loaded, limb); });
    flush(sums, work.histograms + ((i64)job * height + first_row) * HISTOGRAM_ROW, is_wide && !is_low ? 1 << LIMB_BITS : 1);
  });
}

KERNEL clear_histograms(const int* job_count, int first_job, int most_jobs, i64 words_each,
                        i64* histograms) {
  FOR_EACH(pair, min(*job_count - first_job, most_jobs) * words_each / 2)
    ((uint4*)histograms)[pair] = make_uint4(0, 0, 0, 0);
}
