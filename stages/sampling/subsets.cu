// Draws subsets of the features without replacement: each candidate gets a ticket, the lowest win.
//
// A block of 256 threads takes a subset. It finds the last winning ticket a byte at a time, a
// thread to each of the byte's values. Tickets are recomputed in each pass, so that no memory
// grows with the number of features. Masks are (slots, features).
#include "stages/core/backend/numeric.cuh"
#include "stages/core/backend/random.cuh"

constexpr int DIGITS = 256;

// With weights, an exponential waiting time, whose bits sort as it does. The low bits are the
// feature's number, so no two tickets tie.
HELPER u64 ticket_of(u64 stream, i64 feature, const double* weights, u64 id_mask) {
  u64 bits = random_bits(stream, feature) >> 1;
  if (weights)
    bits = __double_as_longlong(fabs(portable_log(1.0 - random_unit(stream, feature))) / weights[feature]);
  return (bits & ~id_mask) | (u64)feature;
}

// Only the first `*live` slots are drawn. `live`, `among` and `weights` may be null.
KERNEL draw_subsets(u8* masks, i64 slots, const int* live, i64 features, const u8* among,
                    const double* weights, int size, u64 key, const i64* round, i64 output,
                    i64 depth) {
  __shared__ int counts[DIGITS];
  __shared__ int last_digit, still_wanted, still_tied;
  u64 level = random_bits(random_bits(random_bits(key, *round), output), depth), id_mask = 0;
  while (id_mask < (u64)features - 1) id_mask = 2 * id_mask + 1;
  if (live && *live < slots) slots = *live;

  for (i64 slot = blockIdx.x; slot < slots; slot += gridDim.x) {
    u64 stream = random_bits(level, slot), prefix = 0;
    int wanted = size, shift = 64;
    for (bool settled = false; !settled;) {
      shift -= 8;
      counts[threadIdx.x] = 0;
      __syncthreads();
      for (i64 feature = threadIdx.x; feature < features; feature += blockDim.x) {
        if (among && !among[feature]) continue;
        u64 head = ticket_of(stream, feature, weights, id_mask) >> shift;
        if (head >> 8 == prefix) atomicAdd(counts + (head & 0xff), 1);
      }
      __syncthreads();
      int count = counts[threadIdx.x], total;
      int before = block_prefix(count, total);
      if (before < wanted && wanted <= before + count) {
        last_digit = threadIdx.x;
        still_wanted = wanted - before;
        still_tied = count;
      }
      __syncthreads();
      prefix = prefix << 8 | last_digit;
      wanted = still_wanted;
      settled = wanted == still_tied || shift == 0;
    }
    for (i64 feature = threadIdx.x; feature < features; feature += blockDim.x)
      masks[slot * features + feature] =
          (!among || among[feature]) && ticket_of(stream, feature, weights, id_mask) >> shift <= prefix;
  }
}

// Lists each mask's members in ascending order. A block takes a mask and a thread a slice of it.
KERNEL list_members(const u8* masks, i64 slots, i64 features, i64 size, int* members) {
  const u8* mask = masks + blockIdx.x * features;
  i64 begin = features * threadIdx.x / blockDim.x, end = features * (threadIdx.x + 1) / blockDim.x;
  int count = 0, total;
  for (i64 feature = begin; feature < end; ++feature) count += mask[feature];
  int* next = members + blockIdx.x * size + block_prefix(count, total);
  for (i64 feature = begin; feature < end; ++feature)
    if (mask[feature]) *next++ = (int)feature;
}
