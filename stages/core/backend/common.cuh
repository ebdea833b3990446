// Types and thread idioms for every kernel. Grids and blocks are one-dimensional.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef long long i64;
typedef unsigned long long u64;

#define KERNEL extern "C" __global__ void
#define KERNEL_OF(threads, blocks) extern "C" __global__ void __launch_bounds__(threads, blocks)
#define HELPER static __device__ __forceinline__

constexpr int WARP = 32;
constexpr u32 ALL_LANES = 0xffffffffu;

HELPER i64 thread_id() { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }
HELPER i64 thread_count() { return (i64)gridDim.x * blockDim.x; }
HELPER int lane_id() { return threadIdx.x % WARP; }

#define FOR_EACH(index, count) for (i64 index = thread_id(); index < (count); index += thread_count())
// Every lane of a warp takes the same index.
#define FOR_EACH_WARP(index, count) \
  for (i64 index = thread_id() / WARP; index < (count); index += thread_count() / WARP)

HELPER i64 atomic_add(i64* address, i64 value) { return (i64)atomicAdd((u64*)address, (u64)value); }

// Every lane gets the result.
template <typename T>
HELPER T warp_sum(T value) {
  for (int step = WARP / 2; step; step /= 2) value += __shfl_xor_sync(ALL_LANES, value, step);
  return value;
}

template <typename T>
HELPER T warp_max(T value) {
  for (int step = WARP / 2; step; step /= 2) {
    T other = __shfl_xor_sync(ALL_LANES, value, step);
    value = other > value ? other : value;
  }
  return value;
}

#if __CUDA_ARCH__ >= 800
template <>
__device__ __forceinline__ int warp_max(int value) { return __reduce_max_sync(ALL_LANES, value); }
#endif

// The sum over this lane and those before it.
template <typename T>
HELPER T warp_prefix(T value) {
  for (int step = 1; step < WARP; step *= 2) {
    T other = __shfl_up_sync(ALL_LANES, value, step);
    if (lane_id() >= step) value += other;
  }
  return value;
}

// The sum over the threads before this one, and the block's total. Every thread must call it.
template <typename T>
HELPER T block_prefix(T value, T& total) {
  __shared__ T warp_totals[WARP];
  T through = warp_prefix(value);
  __syncthreads();
  if (lane_id() == WARP - 1) warp_totals[threadIdx.x / WARP] = through;
  __syncthreads();
  T own = lane_id() < blockDim.x / WARP ? warp_totals[lane_id()] : 0;
  T warps_through = warp_prefix(own);
  total = __shfl_sync(ALL_LANES, warps_through, WARP - 1);
  return __shfl_sync(ALL_LANES, warps_through - own, threadIdx.x / WARP) + through - value;
}
