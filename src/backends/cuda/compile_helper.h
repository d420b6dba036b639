// See runtime/compile_helper.h.
#pragma once

#include "backends/cuda/custom.h"

typedef void source_writer(const void *kernel, text *source);

// Whether to do without a kernel for now: it is not in the cache, and a helper has been started for
// it. Asking again is cheap. The answer stays true if the helper leaves nothing in the cache, and
// if the cache cannot be written, when none is started.
bool cuda_leave_to_helper(const custom_target *target, uint64_t key, source_writer *write,
                          const void *kernel);
