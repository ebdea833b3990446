// A 128-bit checksum of an array. Threads stride over its 32-bit words.
//
// Each word is mixed with its place, and the results are added, so no order of work changes it.
#include "stages/core/backend/random.cuh"

KERNEL sum_mixed_words(i64* sums, const u32* __restrict__ words, i64 count, bool is_float) {
  u64 first = 0, second = 0;
  FOR_EACH(place, count) {
    u32 word = words[place];
    // Devices disagree on the bits of the NaNs they produce.
    if (is_float && (word & 0x7fffffffu) > 0x7f800000u) word = 0x7fc00000u;
    u64 mixed = random_bits(word, place);
    first += mixed;
    second += mixed * (mixed >> 29);
  }
  i64 firsts = warp_sum((i64)first), seconds = warp_sum((i64)second);
  if (lane_id() == 0) {
    i64* own = sums + 2 * (blockIdx.x % 256);
    atomic_add(own, firsts);
    atomic_add(own + 1, seconds);
  }
}
