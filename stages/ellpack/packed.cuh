// Reads PackedRows (see stages/core/types.py). Symbols are below 2^31.
//
// Row r owns the slots from first_slot(r) to first_slot(r + 1). `starts` may be null, and must
// always be passed on: where it is not null, rows are not `stride` apart.
#pragma once
#include "stages/core/backend/common.cuh"

HELPER i64 first_slot(const i64* starts, i64 stride, i64 row) {
  return starts ? starts[row] : row * stride;
}

HELPER int symbol_at(const u32* words, int symbol_bits, i64 slot) {
  i64 bit = slot * symbol_bits;
  u64 pair = (u64)words[(bit >> 5) + 1] << 32 | words[bit >> 5];
  return (int)(pair >> (bit & 31) & ((1ull << symbol_bits) - 1));
}

// The row's bin of a feature, or -1 if the value is missing. `first_symbol` is ptrs[f] + f.
HELPER int packed_bin(const u32* words, int symbol_bits, const i64* starts, i64 stride, i64 row,
                      int first_symbol, int bins, int absent_bin) {
  i64 low = first_slot(starts, stride, row), end = first_slot(starts, stride, row + 1), high = end;
  while (low < high) {
    i64 middle = (low + high) / 2;
    if (symbol_at(words, symbol_bits, middle) < first_symbol) low = middle + 1;
    else high = middle;
  }
  if (low == end) return absent_bin;
  int bin = symbol_at(words, symbol_bits, low) - first_symbol;
  return bin < bins ? bin : bin == bins ? -1 : absent_bin;
}
