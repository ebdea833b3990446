// Sums histograms from 16-bit cells; see spans.cuh for how blocks share the work.
//
// A block sums one strip at a time: up to WIDTH adjacent features, and as many of their bins as fit
// in shared memory, int32 [bin][gradient, hessian][WIDTH]. A thread takes up to 8 cells of a row. The
// warp's rows start at different cells, and half of them with the hessian, which spreads the banks.
#include "stages/growth/histogram/spans.cuh"

#ifndef WIDTH
#define WIDTH 16
#endif

constexpr int OWN = WIDTH < 8 ? WIDTH : 8;
constexpr int SHARERS = WIDTH / OWN;  // threads to a row

struct Strip {
  i64 cell;  // of the first feature in row 0
  i64 word;  // where in a histogram that feature's first bin of the strip goes
  int first_bin;
  int bins;
  int lanes;
};

HELPER uint4 load_cells(const u16* at) {
  if (OWN == 8) return __ldg((const uint4*)at);
  if (OWN == 4) {
    uint2 pair = __ldg((const uint2*)at);
    return make_uint4(pair.x, pair.y, 0, 0);
  }
  return make_uint4(OWN == 2 ? __ldg((const u32*)at) : __ldg(at), 0, 0, 0);
}

HELPER void add_cells(int* sums, const Strip& strip, uint4 cells, u32 limb) {
  int row = lane_id() / SHARERS, turn = row % OWN, flipped = row / OWN % 2;
  u32 words[4] = {cells.x, cells.y, cells.z, cells.w}, first = (int)limb >> 16, second = limb & 0xffff;
  swap_if(turn & 4, words[0], words[2]);
  swap_if(turn & 4, words[1], words[3]);
  swap_if(turn & 2, words[0], words[1]);
  swap_if(turn & 2, words[2], words[3]);
  swap_if(flipped, first, second);
  int place = flipped * WIDTH + lane_id() % SHARERS * OWN + turn;
#pragma unroll
  for (int step = 0; step < OWN; ++step) {
    // A missing cell is past the end of every strip.
    u32 bin = (words[step / 2] >> (step ^ turn) % 2 * 16 & 0xffff) - strip.first_bin;
    if (bin >= (u32)strip.bins) continue;
    int word = bin * 2 * WIDTH + (place ^ step);
    atomicAdd(sums + word, (int)first);
    atomicAdd(sums + (word ^ WIDTH), (int)second);
  }
}

HELPER void flush(int* sums, i64* histogram, int bins, bool folded, int shift) {
  __syncthreads();
  int is_hessian = threadIdx.x / WIDTH % 2;
  histogram += is_hessian * TILE_WIDTH + threadIdx.x % WIDTH;
#pragma unroll 4
  for (int word = threadIdx.x; word < bins * 2 * WIDTH; word += THREADS) {
    int found = sums[word];
    if (!found) continue;
    sums[word] = 0;
    u64 sum = is_hessian ? (i64)(u32)found : (i64)found;
    atomic_add(histogram + bin_word(word / (2 * WIDTH), folded), sum << shift);
  }
  __syncthreads();
}

// Rows are `row_cells` apart, and `tallest` is the most bins in a strip. Only the twin takes `locks`.
KERNEL_OF(THREADS, 1)
build_wide_histograms(const HistogramJobs work, const u16* cells, u32 row_cells, const Strip* strips, int strip_count,
                      int tallest, bool folded, int team_size, i64 words_each, int* locks) {
  extern __align__(16) __shared__ int sums[];
  int jobs = min(*work.job_count - work.first_job, work.most_jobs), limbs = work.scale->limbs;
  int passes = (strip_count + team_size - 1) / team_size * limbs, job_cost = 2560 + tallest * WIDTH / 4;
  for_each_span(work.lists + work.first_job, jobs, passes, team_size, job_cost, sums, tallest * 2 * WIDTH,
                [&](int job, int pass, int member, int begin, int end) {
    int index = pass / limbs * team_size + member;
    if (index >= strip_count) return;
    const Strip strip = strips[index];
    const u16* own = cells + strip.cell + threadIdx.x % SHARERS * OWN;
    bool is_low = pass % limbs;
    for_each_row(work.entries, limbs_of(work, is_low), begin + threadIdx.x / SHARERS, end, THREADS / SHARERS,
                 [&](u32 row) { return load_cells(own + (u64)row * row_cells); },
                 [&](uint4 loaded, u32 limb) { add_cells(sums, strip, loaded, limb); });
    flush(sums, work.histograms + job * words_each + strip.word, strip.bins, folded, limbs == 2 && !is_low ? LIMB_BITS : 0);
  });
}
