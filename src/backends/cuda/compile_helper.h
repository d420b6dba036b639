// See runtime/compile_helper.h.
#pragma once

#include "backends/cuda/custom.h"

typedef void source_writer(const void *kernel, text *source);

// Whether to do without a kernel for now: it is not in the cache, and a helper has been started for
// it. Asking again is cheap. The answer stays true if the helper leaves nothing in the cache, and
// if the cache cannot be written, when none is started.
bool cuda_leave_to_helper(const custom_target *target, uint64_t key, source_writer *write,
                          const void *kernel);

// Whether helpers may be started, and could leave anything in the cache.
bool cuda_has_helpers(const custom_target *target);

// Has one compile a source that is not in the cache, and waits for it. The caller then compiles as
// usual, and so meets any error itself.
void cuda_await_helper(const custom_target *target, const text *source);
