// Compiled kernels on disk, one file for each key. The cache only ever saves time: a file that is
// missing, damaged or cannot be written is the same as a miss.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The folder to use: `wanted` if not NULL, else $ASSAY_CACHE, else assay/ in the user's cache
// folder. Empty for no cache.
void cache_locate(const char *wanted, char *directory, size_t capacity);

// Makes the folder if it is missing.
bool cache_is_writable(const char *directory);

// Reads nothing, so this is true of a damaged file too.
bool cache_has(const char *directory, uint64_t key);

// Returns the bytes to free, or NULL.
void *cache_load(const char *directory, uint64_t key, size_t *bytes);

void cache_store(const char *directory, uint64_t key, const void *data, size_t bytes);
