// Whole-buffer steps, a 32-bit word to a thread.
#include "stages/core/backend/common.cuh"

KERNEL clear_words(u32* words, i64 count) {
  FOR_EACH(word, count) words[word] = 0;
}

// Without a round, copies to the first slot.
KERNEL copy_to_slot(u32* ring, const u32* words, i64 count, const i64* round, i64 slots) {
  u32* slot = ring + (round ? *round % slots : 0) * count;
  FOR_EACH(word, count) slot[word] = words[word];
}

KERNEL tick(i64* round) { ++*round; }
