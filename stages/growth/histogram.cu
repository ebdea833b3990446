// Sums the listed rows' integer gradients by feature and bin; see spans.cuh for how blocks share the work.
//
// A block sums its tile in 64 KiB of shared memory, int32 [256 bins][gradient, hessian][32 lanes],
// and adds that to the int64 histogram before it can overflow. Two threads take a row, 16 bytes
// each. At step j the warp's row r adds feature j ^ r of each half, so a warp is always on 32
// different banks however skewed the data.
#include "stages/growth/spans.cuh"

constexpr int HALF = TILE_WIDTH / 2;
constexpr int SHARED_WORDS = 256 * HISTOGRAM_ROW;
constexpr int JOB_COST = 2560;

HELPER void add_half_row(int* sums, uint4 cells, u32 limb) {
  int row = lane_id() / 2, first_lane = lane_id() % 2 * HALF + row;
  // Ordering the bytes by row keeps every register index below a constant.
  u32 words[4] = {cells.x, cells.y, cells.z, cells.w};
  swap_if(row & 8, words[0], words[2]);
  swap_if(row & 8, words[1], words[3]);
  swap_if(row & 4, words[0], words[1]);
  swap_if(row & 4, words[2], words[3]);
#pragma unroll
  for (int word = 0; word < 4; ++word) words[word] = __byte_perm(words[word], 0, 0x3210 ^ (row & 3) * 0x1111);
  int gradient = (int)limb >> 16, hessian = limb & 0xffff;
#pragma unroll
  for (int step = 0; step < HALF; ++step) {
    // One instruction makes the byte offset, bin * 256 + lane * 4. Two steps' lanes share a register.
    u32 lanes = ((step & ~1) ^ first_lane) * 4 | ((step | 1) ^ first_lane) * 4 << 8;
    int* cell = (int*)((char*)sums + __byte_perm(words[step / 4], lanes, 0x6604 + step % 2 + (step % 4 << 4)));
    atomicAdd(cell, gradient);
    atomicAdd(cell + TILE_WIDTH, hessian);
  }
}

HELPER void flush(int* sums, i64* histogram, int words, int shift) {
  constexpr int EACH = SHARED_WORDS / THREADS;
  __syncthreads();
  int found[EACH];
#pragma unroll
  for (int i = 0; i < EACH; ++i) {
    found[i] = sums[i * THREADS + threadIdx.x];
    sums[i * THREADS + threadIdx.x] = 0;
  }
  __syncthreads();
  histogram += threadIdx.x;
  words -= threadIdx.x;
#pragma unroll
  for (int i = 0; i < EACH; ++i) {
    u64 sum = threadIdx.x & TILE_WIDTH ? (i64)(u32)found[i] : (i64)found[i];
    if (found[i] && i * THREADS < words) atomic_add(histogram + i * THREADS, sum << shift);
  }
}

// Builds jobs first_job to first_job + most_jobs, as far as they exist, into zeroed histograms.
// Only the twin takes `locks`.
KERNEL_OF(THREADS, 1)
build_histograms(const u8* cells, int team_size, int lanes, const int* tile_starts, int* locks,
                 const u32* entries, const u32* high, const u32* low, const Scale* scale,
                 const int* starts, const int* job_count, int first_job, int most_jobs, i64* histograms) {
  extern __shared__ int sums[];
  int jobs = min(*job_count - first_job, most_jobs), limbs = scale->limbs;
  int tiles = (lanes + TILE_WIDTH - 1) / TILE_WIDTH, passes = (tiles + team_size - 1) / team_size * limbs;
  for_each_span(starts + first_job, jobs, passes, team_size, JOB_COST, sums, SHARED_WORDS,
                [&](int job, int pass, int begin, int end) {
    int tile = pass / limbs * team_size + blockIdx.x % team_size;
    if (tile >= tiles) return;
    const u8* own = cells + tile * TILE_WIDTH + threadIdx.x % 2 * HALF;
    const u32 row_bytes = tiles * TILE_WIDTH;
    bool is_low = pass % limbs;
    i64* histogram = histograms + ((i64)job * tile_starts[tiles] + tile_starts[tile]) * HISTOGRAM_ROW;
    int words = (tile_starts[tile + 1] - tile_starts[tile]) * HISTOGRAM_ROW;
    for_each_row(entries, is_low ? low : entries ? nullptr : high, begin + threadIdx.x / 2, end, THREADS / 2,
                 [&](u32 row) { return __ldg((const uint4*)(own + (u64)row * row_bytes)); },
                 [&](uint4 loaded, u32 limb) { add_half_row(sums, loaded, limb); });
    flush(sums, histogram, words, limbs == 2 && !is_low ? LIMB_BITS : 0);
  });
}

KERNEL clear_histograms(const int* job_count, int first_job, int most_jobs, i64 words_each,
                        i64* histograms) {
  FOR_EACH(pair, min(*job_count - first_job, most_jobs) * words_each / 2)
    ((uint4*)histograms)[pair] = make_uint4(0, 0, 0, 0);
}
