// A least-significant-digit radix sort, eight bits a pass, that reads its keys once in each pass:
// "Onesweep", by Adinets and Merrill. The number of keys is a multiple of a tile, and below 2^28.
#include "prelude.h"

// One thread for each digit.
#define THREADS 256
#define WARPS (THREADS / 32)
#define KEYS 32
#define TILE (THREADS * KEYS)
#define PASSES 4

// It begins as zeros. Its size is also in sort.rs.
struct Progress {
  u32 totals[PASSES][256];
  // A block takes the next tile as it starts, so it waits only for blocks that are running.
  u32 next_tile[PASSES];
  // For each tile and digit, a number above a stage. Stages only rise, so no pass has to clear them.
  alignas(128) u32 reports[];
};

#define STAGE_BITS 4

// The number is of the tile's own keys with that digit.
DEVICE u32 counted_stage(u32 pass) { return 2 * pass + 1; }

// The number is where those keys end in the output.
DEVICE u32 placed_stage(u32 pass) { return 2 * pass + 2; }

struct alignas(16) FourWords {
  u32 word[4];
};

DEVICE u32 digit_of(u32 key, u32 pass) { return key >> 8 * pass & 255; }

DEVICE u32 count_bits(u32 bits) {
  asm("popc.b32 %0, %0;" : "+r"(bits));
  return bits;
}

DEVICE void sync_warp() { asm volatile("bar.warp.sync -1;" ::: "memory"); }

// The lanes of this warp that hold the same digit. Maxwell has no instruction for it.
DEVICE u32 lanes_with(u32 digit) {
  u32 lanes = ~0u;
#pragma unroll
  for (int bit = 0; bit < 8; bit++) {
    u32 agree;
    asm volatile(
        "{ .reg .pred set;\n"
        "  and.b32 %0, %1, %2;\n"
        "  setp.ne.u32 set, %0, 0;\n"
        "  vote.sync.ballot.b32 %0, set, -1;\n"
        "  @!set not.b32 %0, %0; }"
        : "=&r"(agree)
        : "r"(digit), "r"(1 << bit));
    lanes &= agree;
  }
  return lanes;
}

// The sum of `value` over the threads before this one. Two calls need a barrier between them.
DEVICE u32 sum_before(u32 value) {
  __shared__ u32 warp_totals[WARPS];
  u32 lane = threadIdx.x % 32, warp = threadIdx.x / 32, sum = value;
#pragma unroll
  for (u32 distance = 1; distance < 32; distance *= 2) {
    u32 other;
    asm volatile("shfl.sync.up.b32 %0, %1, %2, 0, -1;" : "=r"(other) : "r"(sum), "r"(distance));
    if (lane >= distance) sum += other;
  }
  if (lane == 31) warp_totals[warp] = sum;
  __syncthreads();
#pragma unroll
  for (u32 earlier = 0; earlier < WARPS - 1; earlier++) sum += earlier < warp ? warp_totals[earlier] : 0;
  return sum - value;
}

// The digits of all passes at once. It goes backwards, so that the first pass finds its first tiles in the cache.
KERNEL __launch_bounds__(THREADS) sort_count(Progress* progress, const FourWords* __restrict__ keys, u32 length) {
  const u32 LOADS = 4, fours = length / 4;
  __shared__ u32 histogram[PASSES][256];
#pragma unroll
  for (int pass = 0; pass < PASSES; pass++) histogram[pass][threadIdx.x] = 0;
  __syncthreads();
  for (u32 at = blockIdx.x * LOADS * THREADS + threadIdx.x; at < fours; at += gridDim.x * LOADS * THREADS) {
    FourWords loaded[LOADS];
#pragma unroll
    for (int i = 0; i < LOADS; i++) loaded[i] = keys[fours - 1 - at - i * THREADS];
#pragma unroll
    for (int i = 0; i < 4 * LOADS; i++) {
      u32 key = loaded[i / 4].word[i % 4];
#pragma unroll
      for (int pass = 0; pass < PASSES; pass++) atomicAdd(&histogram[pass][digit_of(key, pass)], 1);
    }
  }
  __syncthreads();
#pragma unroll
  for (int pass = 0; pass < PASSES; pass++)
    atomicAdd(&progress->totals[pass][threadIdx.x], histogram[pass][threadIdx.x]);
}

// Where this tile's keys of one digit begin in the output: the earlier tiles' reports, added up
// back to one that is placed. The first tile reports nothing until it is.
DEVICE u32 look_back(const volatile u32* reports, u32 tile, u32 pass) {
  const u32 AT_ONCE = 4;
  for (u32 sum = 0;;) {
    u32 seen[AT_ONCE];
#pragma unroll
    for (u32 i = 0; i < AT_ONCE; i++) seen[i] = reports[(tile > i ? tile - 1 - i : 0) * 256];
#pragma unroll
    for (u32 i = 0; i < AT_ONCE; i++, tile--) {
      u32 stage = seen[i] % (1 << STAGE_BITS);
      if (stage < counted_stage(pass)) break;
      sum += seen[i] >> STAGE_BITS;
      if (stage == placed_stage(pass)) return sum;
    }
  }
}

// A tile is sorted in shared memory first, so that keys of one digit leave side by side. Its digits
// are counted before any key is ranked, so that a rank is a place and needs no register.
KERNEL __launch_bounds__(THREADS, 2)
    sort_scatter(u32* __restrict__ out, const u32* __restrict__ keys, Progress* progress, u32 pass) {
  __shared__ u32 sorted[TILE], places[WARPS][256], to_output[256], taken;
  u32 lane = threadIdx.x % 32, warp = threadIdx.x / 32, earlier_lanes = (1u << lane) - 1;
  if (threadIdx.x == 0) taken = atomicAdd(&progress->next_tile[pass], 1);
#pragma unroll
  for (int i = 0; i < 256 / 32; i++) places[warp][i * 32 + lane] = 0;
  __syncthreads();

  u32 tile = taken, key[KEYS];
  keys += tile * TILE + warp * 32 * KEYS + lane;
#pragma unroll
  for (int i = 0; i < KEYS; i++) key[i] = keys[i * 32];
#pragma unroll
  for (int i = 0; i < KEYS; i++) atomicAdd(&places[warp][digit_of(key[i], pass)], 1);
  u32 first_output = tile == 0 ? sum_before(progress->totals[pass][threadIdx.x]) : 0;
  __syncthreads();

  // Where in the tile each warp's keys of this thread's digit begin.
  volatile u32* reports = progress->reports + threadIdx.x;
  u32 count = 0, in_warp[WARPS];
#pragma unroll
  for (int w = 0; w < WARPS; w++) count += in_warp[w] = places[w][threadIdx.x];
  if (tile > 0) reports[tile * 256] = count << STAGE_BITS | counted_stage(pass);
  u32 first_place = sum_before(count), place = first_place;
#pragma unroll
  for (int w = 0; w < WARPS; w++) {
    places[w][threadIdx.x] = place;
    place += in_warp[w];
  }
  __syncthreads();

#pragma unroll
  for (int i = 0; i < KEYS; i++) {
    u32 digit = digit_of(key[i], pass), lanes = lanes_with(digit);
    place = places[warp][digit] + count_bits(lanes & earlier_lanes);
    sync_warp();
    if (lanes >> lane == 1) places[warp][digit] = place + 1;
    sync_warp();
    sorted[place] = key[i];
  }

  // As late as can be, when the earlier tiles have had time to report.
  if (tile > 0) first_output = look_back(reports, tile, pass);
  reports[tile * 256] = (first_output + count) << STAGE_BITS | placed_stage(pass);
  to_output[threadIdx.x] = first_output - first_place;
  __syncthreads();
#pragma unroll
  for (int i = 0; i < KEYS; i++) {
    u32 index = i * THREADS + threadIdx.x, next = sorted[index];
    out[to_output[digit_of(next, pass)] + index] = next;
  }
}
