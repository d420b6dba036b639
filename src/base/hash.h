// Hashes for cache keys, and the random numbers made from them. Nothing here is cryptographic.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define HASH_START UINT64_C(0xcbf29ce484222325)

// FNV-1a. Pass HASH_START, or an earlier result to continue it.
static inline uint64_t hash_bytes(uint64_t hash, const void *data, size_t bytes) {
    for (size_t i = 0; i < bytes; i++)
        hash = (hash ^ ((const uint8_t *)data)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

// Includes the terminator, so that ("ab", "c") and ("a", "bc") differ.
static inline uint64_t hash_string(uint64_t hash, const char *string) {
    return hash_bytes(hash, string, strlen(string) + 1);
}

// Number `index` of the SplitMix64 sequence that starts at `seed`. Threads can draw any part of the
// sequence in any order, and a result can seed a sequence of its own.
static inline uint64_t random_at(uint64_t seed, uint64_t index) {
    uint64_t bits = seed + (index + 1) * UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
    return bits ^ (bits >> 31);
}

// Uniform in [0, 1).
static inline float random_uniform(uint64_t bits) {
    return (float)(int32_t)(bits >> 40) * 0x1p-24F;
}

// Mean 0 and deviation 1: the sum of four uniform numbers, which is close to normal out to ±3.46.
static inline float random_normal(uint64_t bits) {
    uint64_t sum = (bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff) + (bits >> 48);
    return (float)((int32_t)sum - 2 * 0xffff) * (1.7320508F / 0x10000);
}
