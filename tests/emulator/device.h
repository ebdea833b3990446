// CUDA's keywords, vector types, barriers, warp operations and atomics, for g++.
// Like NVRTC, it offers no system header.
#pragma once
#include "arithmetic.h"
#include "scheduler.h"

#define __global__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define alignas(bytes) __align__(bytes)
#define __builtin_assume(condition) ((void)0)
// Thread-local storage is one segment, which the scheduler poisons before each block.
#define __shared__ static __thread

using size_t = unsigned long;
constexpr int warpSize = 32;
extern "C" int printf(const char*, ...);
extern "C" void* memcpy(void*, const void*, size_t);

#define VECTORS(name, T)                                                   \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                       \
  struct name##3 { T x, y, z; };                                           \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }               \
  inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }       \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(char, signed char)
VECTORS(uchar, unsigned char)
VECTORS(short, short)
VECTORS(ushort, unsigned short)
VECTORS(int, int)
VECTORS(uint, unsigned)
VECTORS(longlong, long long)
VECTORS(ulonglong, unsigned long long)
VECTORS(float, float)
VECTORS(double, double)
#undef VECTORS

#define LOAD(name) \
  template <typename T> T name(const T* address) { return *address; }
#define STORE(name) \
  template <typename T> void name(T* address, emulator::Same<T> value) { *address = value; }
LOAD(__ldg) LOAD(__ldca) LOAD(__ldcg) LOAD(__ldcs) LOAD(__ldcv) LOAD(__ldlu)
STORE(__stcg) STORE(__stcs) STORE(__stwb) STORE(__stwt)
#undef LOAD
#undef STORE

inline void __threadfence() { asm volatile("" ::: "memory"); }
inline void __threadfence_block() { __threadfence(); }
inline void __nanosleep(unsigned) { __threadfence(); }

inline void __syncthreads() { emulator::block_barrier(false); }
inline int __syncthreads_count(int vote) { return emulator::block_barrier(vote); }
inline int __syncthreads_or(int vote) { return emulator::block_barrier(vote) > 0; }
inline int __syncthreads_and(int vote) { return emulator::block_barrier(!vote) == 0; }

namespace emulator {

inline int lane() { return threadIdx.x % warpSize; }

template <typename T>
Word to_word(T value) {
  static_assert(sizeof(T) <= sizeof(Word));
  Word word = 0;
  __builtin_memcpy(&word, &value, sizeof value);
  return word;
}

template <typename T>
T shuffle(unsigned mask, T value, int source) {
  return bit_cast<T>(warp_collective(WarpOp::shuffle, mask, to_word(value), source));
}

}  // namespace emulator

inline void __syncwarp(unsigned mask = ~0u) {
  emulator::warp_collective(emulator::WarpOp::sync, mask, 0);
}
// CUDA promises no convergence, so a lane may find itself alone.
inline unsigned __activemask() { return 1u << emulator::lane(); }
inline unsigned __ballot_sync(unsigned mask, int vote) {
  return emulator::warp_collective(emulator::WarpOp::ballot, mask, vote != 0);
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }

template <typename T>
unsigned __match_any_sync(unsigned mask, T value) {
  return emulator::warp_collective(emulator::WarpOp::match, mask, emulator::to_word(value));
}

// The unary plus promotes narrow integers, as CUDA's overloads do.
#define SHUFFLE(name, source)                                             \
  template <typename T>                                                   \
  auto name(unsigned mask, T value, int by, int width = warpSize) {       \
    int lane = emulator::lane(), first = lane & -width, end = first + width; \
    return emulator::shuffle(mask, +value, source);                       \
  }
SHUFFLE(__shfl_sync, first + (by & (width - 1)))
SHUFFLE(__shfl_up_sync, lane - by >= first ? lane - by : lane)
SHUFFLE(__shfl_down_sync, lane + by < end ? lane + by : lane)
SHUFFLE(__shfl_xor_sync, (lane ^ by) < end ? lane ^ by : lane)
#undef SHUFFLE

#define REDUCE(name, op, T)                                              \
  inline T __reduce_##name##_sync(unsigned mask, T value) {              \
    return emulator::warp_collective(emulator::WarpOp::op, mask, value); \
  }
REDUCE(add, add, int) REDUCE(add, add, unsigned)
REDUCE(min, min, int) REDUCE(min, min, unsigned)
REDUCE(max, max, int) REDUCE(max, max, unsigned)
REDUCE(and, bit_and, unsigned) REDUCE(or, bit_or, unsigned) REDUCE(xor, bit_xor, unsigned)
#undef REDUCE

// Fibres switch only at barriers and warp operations, so a plain update is atomic.
#define ATOMIC(name, updated)                        \
  template <typename T>                              \
  T name(T* address, emulator::Same<T> value) {      \
    T old = *(volatile T*)address;                   \
    *address = updated;                              \
    return old;                                      \
  }
ATOMIC(atomicAdd, old + value)
ATOMIC(atomicSub, old - value)
ATOMIC(atomicMax, value > old ? value : old)
ATOMIC(atomicMin, value < old ? value : old)
ATOMIC(atomicOr, old | value)
ATOMIC(atomicAnd, old & value)
ATOMIC(atomicXor, old ^ value)
ATOMIC(atomicExch, value)
ATOMIC(atomicInc, old >= value ? 0 : old + 1)
ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)
#undef ATOMIC

template <typename T>
T atomicCAS(T* address, emulator::Same<T> expected, emulator::Same<T> value) {
  T old = *(volatile T*)address;
  if (old == expected) *address = value;
  return old;
}

namespace emulator {

static __thread char static_shared;

template <size_t... index>
struct Call {
  template <typename... Arguments>
  static void with(void (*kernel)(Arguments...), void** values) {
    kernel(*(Arguments*)values[index]...);
  }
};

template <typename... Arguments>
void call(void (*kernel)(Arguments...), void** values) {
  Call<__integer_pack(sizeof...(Arguments))...>::with(kernel, values);
}

}  // namespace emulator

#define EXPORT_KERNEL(name)                                                                   \
  extern "C" __attribute__((visibility("default"))) const char* emulate_##name(               \
      void** arguments, int blocks, int threads, int shared_bytes, int seconds) {             \
    return emulator::launch([](void** values) { emulator::call(::name, values); }, arguments, \
                            &emulator::static_shared, blocks, threads, shared_bytes, seconds); \
  }
