// What the kernels need from CUDA's headers, so that clang compiles them with no toolkit.
// NVRTC has most of it built in.
#pragma once

#ifndef __CUDACC_RTC__
#include <__clang_cuda_builtin_vars.h>
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
#define __forceinline__ __attribute__((always_inline)) inline
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))
#define fmaf __builtin_fmaf
#define fma __builtin_fma
#define atomicAdd(address, amount) __nvvm_atom_add_gen_i((int*)(address), amount)
// Clang 14 moves loads of shared variables across its own barrier.
#define __syncthreads() asm volatile("bar.sync \t0;" ::: "memory")
#endif

#define KERNEL extern "C" __global__ void
#define DEVICE static __device__ __forceinline__

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

// Sixteen bytes, the widest access that one thread can make.
struct alignas(16) Four {
  float x, y, z, w;
};

DEVICE u32 thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

DEVICE u16 to_half(float value) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

DEVICE float from_half(u16 bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

// Every lane receives the sum over its warp.
DEVICE float warp_sum(float value) {
#pragma unroll
  for (int distance = 16; distance > 0; distance /= 2) {
    float other;
    asm volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;" : "=f"(other) : "f"(value), "r"(distance));
    value += other;
  }
  return value;
}
