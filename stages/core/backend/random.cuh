// The counter-based generator: SplitMix64, entered at any position.
#pragma once
#include "stages/core/backend/common.cuh"

// Bits number `id` of the stream. They also serve as the key of a sub-stream, so
// random_bits(random_bits(key, round), row) is a row's draw in a round.
HELPER u64 random_bits(u64 key, i64 id) {
  u64 x = key + ((u64)id + 1) * 0x9e3779b97f4a7c15ull;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ull;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebull;
  return x ^ (x >> 31);
}

// Uniform on [0, 1).
HELPER double random_unit(u64 key, i64 id) {
  return (double)(i64)(random_bits(key, id) >> 11) * (1.0 / 9007199254740992.0);
}
