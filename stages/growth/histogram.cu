// Sums the listed rows' integer gradients by feature and bin.
//
// A job is one node's rows, entries[starts[job]] to entries[starts[job + 1]]. Every job is read once
// for each tile and limb. All that work is laid end to end and cut into equal spans, one a block, so
// that uneven nodes cannot leave a block idle.
//
// A block sums one tile in 64 KiB of shared memory, int32 [256 bins][gradient, hessian][32 lanes],
// and adds it to the int64 histogram before it can overflow. A thread takes one row, and at step j
// adds feature j ^ lane, so a warp is always on 32 different banks however skewed the data.
#include "stages/growth/state.cuh"

#ifndef THREADS
#define THREADS 1024
#endif
#ifndef BLOCKS
#define BLOCKS 1
#endif

constexpr int SHARED_WORDS = 256 * HISTOGRAM_ROW;
constexpr int ROWS_PER_FLUSH = 1 << 16;
constexpr int JOB_COST = 1536;  // starting and flushing a job take as long as this many rows
constexpr int SHORTEST_SPAN = 1024;

struct RowTile {
  uint4 first, second;
};

HELPER void swap_if(bool condition, u32& a, u32& b) {
  u32 was_a = a;
  a = condition ? b : a;
  b = condition ? was_a : b;
}

// Half the warp loads its halves the other way round: the first step of ordering words by lane.
HELPER RowTile load_tile(const u8* tile, u32 row) {
  const uint4* halves = (const uint4*)(tile + (i64)row * TILE_WIDTH);
  int upper = lane_id() >> 4;
  return {__ldg(halves + upper), __ldg(halves + (upper ^ 1))};
}

HELPER void add_row(int* sums, RowTile cells, u32 limb) {
  int lane = lane_id();
  u32 words[8] = {cells.first.x,  cells.first.y,  cells.first.z,  cells.first.w,
                  cells.second.x, cells.second.y, cells.second.z, cells.second.w};
#pragma unroll
  for (int word = 0; word < 8; ++word)
    if (!(word & 2)) swap_if(lane & 8, words[word], words[word + 2]);
#pragma unroll
  for (int word = 0; word < 8; word += 2) swap_if(lane & 4, words[word], words[word + 1]);
  int gradient = (int)limb >> 16, hessian = limb & 0xffff;
#pragma unroll
  for (int step = 0; step < TILE_WIDTH; ++step) {
    // One instruction makes the byte offset: the bin above the lane's own four bytes.
    u32 selector = 0x5504 | ((step ^ lane) & 3) << 4;
    int* cell = (int*)((char*)sums + __byte_perm(words[step / 4], (step ^ lane) * 4, selector));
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

// Entries are loaded two rows ahead and tiles one row ahead, to hide both trips to memory.
HELPER void add_rows(int* sums, const u8* tile, const u32* entries, const u32* limbs, int begin, int end) {
  int index = begin + threadIdx.x;
  if (index >= end) return;
  uint2 entry = load_entry(entries, limbs, index, end);
  uint2 next = load_entry(entries, limbs, index + THREADS, end);
  RowTile cells = load_tile(tile, entry.x);
  for (; index < end; index += THREADS) {
    RowTile next_cells = load_tile(tile, next.x);
    uint2 after = load_entry(entries, limbs, index + 2 * THREADS, end);
    add_row(sums, cells, entry.y);
    cells = next_cells;
    entry = next;
    next = after;
  }
}

HELPER void flush(int* sums, i64* histogram, int words, int shift) {
  __syncthreads();
  for (int word = threadIdx.x; word < words; word += THREADS) {
    i64 sum = word & TILE_WIDTH ? (i64)(u32)sums[word] : (i64)sums[word];
    sums[word] = 0;
    if (sum) atomic_add(histogram + word, sum * (1 << shift));
  }
  __syncthreads();
}

// Builds jobs first_job to first_job + most_jobs, as far as they exist, into zeroed histograms.
KERNEL_OF(THREADS, BLOCKS)
build_histograms(const u8* tiles, i64 rows, int lanes, const int* tile_starts, const u32* entries,
                 const u32* high, const u32* low, const Scale* scale, const int* starts,
                 const int* job_count, int first_job, int most_jobs, i64* histograms) {
  extern __shared__ int sums[];
  int jobs = min(*job_count - first_job, most_jobs);
  if (jobs <= 0) return;
  starts += first_job;
  int tile_count = (lanes + TILE_WIDTH - 1) / TILE_WIDTH, limbs = scale->limbs, origin = starts[0];
  auto cost_before = [&](int job) { return starts[job] - origin + (i64)job * JOB_COST; };
  i64 pass_cost = cost_before(jobs), total = pass_cost * tile_count * limbs;
  i64 span = max((total + gridDim.x - 1) / gridDim.x, (i64)SHORTEST_SPAN);
  i64 from = span * blockIdx.x, to = min(from + span, total);
  if (from >= to) return;

  int pass = from / pass_cost, job = 0;
  from -= pass * pass_cost;
  to -= pass * pass_cost;
  for (int beyond = jobs; beyond - job > 1;) {
    int middle = (job + beyond) / 2;
    (cost_before(middle) <= from ? job : beyond) = middle;
  }
  for (int word = threadIdx.x; word < SHARED_WORDS; word += THREADS) sums[word] = 0;
  __syncthreads();

  while (cost_before(job) < to) {
    i64 lead = cost_before(job) + JOB_COST;
    int begin = starts[job] + max(from - lead, (i64)0);
    int end = min(starts[job] + to - lead, (i64)starts[job + 1]);
    int tile = pass / limbs;
    bool is_low = pass % limbs;
    i64* histogram = histograms + ((i64)job * tile_starts[tile_count] + tile_starts[tile]) * HISTOGRAM_ROW;
    for (; begin < end; begin += ROWS_PER_FLUSH) {
      add_rows(sums, tiles + tile * rows * TILE_WIDTH, entries, is_low ? low : entries ? nullptr : high,
               begin, min(end, begin + ROWS_PER_FLUSH));
      flush(sums, histogram, (tile_starts[tile + 1] - tile_starts[tile]) * HISTOGRAM_ROW,
            limbs == 2 && !is_low ? LIMB_BITS : 0);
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
