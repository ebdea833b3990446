// What a kernel compiled for the host asks of scheduler.cpp.
#pragma once

struct Axes {
  unsigned x, y, z;
};
extern Axes threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

using Word = unsigned long long;
enum class WarpOp { sync, shuffle, ballot, match, add, min, max, bit_and, bit_or, bit_xor };

extern unsigned char dynamic_shared[];

// Waits for the lanes of `mask` that have not exited. A shuffle reads lane `source`.
Word warp_collective(WarpOp op, unsigned mask, Word value, int source = 0);

// Waits for the threads that have not exited, and counts those whose `vote` is true.
int block_barrier(bool vote);

// Returns null, or what went wrong. `static_shared` points into the kernel's thread-local storage.
const char* launch(void (*kernel)(void**), void** arguments, const char* static_shared, int blocks,
                   int threads, int shared_bytes, int seconds);

}  // namespace emulator
