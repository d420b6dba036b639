// What nvcc made, on disk. An entry holds only while every header that it read is as it was.
#pragma once

#include <time.h>

#include "backends/cuda/custom.h"

// Adds a file's identity, size and times to a hash. False if there is no such file.
bool nvcc_stamp_file(const char *path, uint64_t *hash, time_t *changed);

// Fills in the image, the symbol and the log.
bool nvcc_cache_load(const char *directory, uint64_t key, custom_code *result);

// `rule` is make's, as -MD writes it, for one source that nvcc began on at `start`.
void nvcc_cache_store(const char *directory, uint64_t key, const char *rule, time_t start,
                      const custom_code *code);
