// Sums the listed rows' integer gradients by feature and bin.
//
// A job is one node's rows, entries[starts[job]] to entries[starts[job + 1]]. Blocks work in teams
// that read the same rows at the same time, a tile each, so that a row is fetched from memory once.
// All the teams' work is laid end to end and cut into equal spans, so that uneven nodes cannot
// leave a block idle.
//
// A block sums its tile in 64 KiB of shared memory, int32 [256 bins][gradient, hessian][32 lanes],
// and adds that to the int64 histogram before it can overflow. Two threads take a row, 16 bytes
// each. At step j the warp's row r adds feature j ^ r of each half, so a warp is always on 32
// different banks however skewed the data.
#include "stages/growth/state.cuh"

constexpr int THREADS = 1024;
constexpr int HALF = TILE_WIDTH / 2;
constexpr int ROWS_PER_STEP = THREADS / 2;
constexpr int SHARED_WORDS = 256 * HISTOGRAM_ROW;
constexpr int ROWS_PER_FLUSH = 1 << 16;
constexpr int JOB_COST = 2560;  // starting and flushing a job take as long as this many rows
constexpr int SHORTEST_SPAN = 512;

HELPER void swap_if(bool condition, u32& a, u32& b) {
  u32 was_a = a;
  a = condition ? b : a;
  b = condition ? was_a : b;
}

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

// Without entries, every row is listed in order. `limbs` overrides the entries' own gradients.
HELPER uint2 load_entry(const u32* entries, const u32* limbs, int index, int end) {
  if (index >= end) return make_uint2(0, 0);
  if (!entries) return make_uint2(index, __ldg(limbs + index));
  uint2 entry = __ldg((const uint2*)entries + index);
  if (limbs) entry.y = __ldg(limbs + entry.x);
  return entry;
}

// Entries are loaded two steps ahead and cells one step ahead, to hide both trips to memory.
// Any further ahead, and the rows in flight no longer fit in the L1 cache.
HELPER void add_rows(int* sums, const u8* tile, u32 row_bytes, const u32* entries, const u32* limbs,
                     int begin, int end) {
  int index = begin + threadIdx.x / 2;
  if (index >= end) return;
  tile += threadIdx.x % 2 * HALF;
  auto load_cells = [&](u32 row) { return __ldg((const uint4*)(tile + (u64)row * row_bytes)); };
  uint2 now = load_entry(entries, limbs, index, end), next = load_entry(entries, limbs, index + ROWS_PER_STEP, end);
  uint4 cells = load_cells(now.x);
  for (; index < end; index += ROWS_PER_STEP) {
    uint4 loaded = cells;
    u32 limb = now.y;
    now = next;
    cells = load_cells(now.x);
    next = load_entry(entries, limbs, index + 2 * ROWS_PER_STEP, end);
    if (limb) add_half_row(sums, loaded, limb);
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
KERNEL_OF(THREADS, 1)
build_histograms(const u8* cells, int team_size, int lanes, const int* tile_starts,
                 const u32* entries, const u32* high, const u32* low, const Scale* scale,
                 const int* starts, const int* job_count, int first_job, int most_jobs, i64* histograms) {
  extern __shared__ int sums[];
  starts += first_job;
  int jobs = min(*job_count - first_job, most_jobs), limbs = scale->limbs, origin = starts[0];
  if (jobs <= 0) return;
  int tiles = (lanes + TILE_WIDTH - 1) / TILE_WIDTH, teams = gridDim.x / team_size;
  auto cost_before = [&](int job) { return starts[job] - origin + (i64)job * JOB_COST; };
  i64 pass_cost = cost_before(jobs), total = pass_cost * ((tiles + team_size - 1) / team_size) * limbs;
  i64 span = max((total + teams - 1) / teams, (i64)SHORTEST_SPAN);
  i64 from = span * (blockIdx.x / team_size), to = min(from + span, total);
  if (from >= to) return;

  int pass = from / pass_cost, job = -1;
  from -= pass * pass_cost;
  to -= pass * pass_cost;
  for (int word = threadIdx.x; word < SHARED_WORDS; word += THREADS) sums[word] = 0;
  for (int base = 0; base < jobs; base += THREADS)
    job += __syncthreads_count(base + threadIdx.x < jobs && cost_before(base + threadIdx.x) <= from);

  while (cost_before(job) < to) {
    i64 lead = cost_before(job) + JOB_COST;
    int begin = starts[job] + max(from - lead, (i64)0);
    int end = min(starts[job] + to - lead, (i64)starts[job + 1]);
    int tile = pass / limbs * team_size + blockIdx.x % team_size;
    if (tile >= tiles) return;
    bool is_low = pass % limbs;
    i64* histogram = histograms + ((i64)job * tile_starts[tiles] + tile_starts[tile]) * HISTOGRAM_ROW;
    int words = (tile_starts[tile + 1] - tile_starts[tile]) * HISTOGRAM_ROW;
    for (; begin < end; begin += ROWS_PER_FLUSH) {
      add_rows(sums, cells + tile * TILE_WIDTH, tiles * TILE_WIDTH, entries, is_low ? low : entries ? nullptr : high,
               begin, min(end, begin + ROWS_PER_FLUSH));
      flush(sums, histogram, words, limbs == 2 && !is_low ? LIMB_BITS : 0);
    }
    if (++job == jobs) {
      job = 0;
      ++pass;
      from -= pass_cost;
      to -= pass_cost;
    }
  }
}

KERNEL clear_histograms(const int* job_count, int first_job, int most_jobs, i64 words_each,
                        i64* histograms) {
  FOR_EACH(pair, min(*job_count - first_job, most_jobs) * words_each / 2)
    ((uint4*)histograms)[pair] = make_uint4(0, 0, 0, 0);
}
