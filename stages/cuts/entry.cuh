// A cell as an integer to sort. From the top: feature within the group, value, and row.
// A 32-bit entry holds the value alone.
#pragma once
#include "stages/core/backend/common.cuh"

#ifndef ENTRY
#define ENTRY u64
#endif

constexpr u32 SIGN = 0x80000000u;

HELPER ENTRY make_entry(i64 feature, int key, i64 row, int row_bits) {
  u64 value = (u64)feature << 32 | ((u32)key ^ SIGN);
  return (ENTRY)(row_bits ? value << row_bits | (u64)row : value);
}

HELPER int key_of_entry(ENTRY entry, int row_bits) { return (int)((u32)(entry >> row_bits) ^ SIGN); }
