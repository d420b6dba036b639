// The WebGPU back end: what its plans share. Only the files in native/ touch wgpu-native, so the
// rest builds without its headers.
#pragma once

#include "backends/webgpu/ops.h"
#include "base/sizes.h"
#include "runtime/backend.h"

extern const backend webgpu_backend;

// The most that WebGPU's default limits give a workgroup. No kernel asks for more threads.
enum { WEBGPU_THREADS = 256, WEBGPU_DEFAULT_SHARED_BYTES = 16 * 1024 };

// The entry in the list of devices that says why there is none.
assay_device_info webgpu_unavailable(const char *reason);

// What plans may assume of any adapter.
capabilities webgpu_default_capabilities(void);

// ---- For writing plans ----
//
// A kernel finds the op's axes and parameters in `args`, by their names. For each tensor x that it
// is passed, it gets HAS_X, X_TYPE, X_ALIGNED and the functions of common/tensor.wgsl.

// `run` is how many neighbouring values the kernel moves at once: 1, 2, 4 or more. An operand that
// was left out is not passed.
void webgpu_tensor(dispatch *self, const problem *problem, int operand, int run);
void webgpu_tensors(dispatch *self, const problem *problem, int run);

// The same operand, which the kernel sees with its last two axes swapped.
void webgpu_tensor_transposed(dispatch *self, const problem *problem, int operand, int run);

// The plan's scratch from `offset` on, as words. A dispatch's constants are passed likewise.
void webgpu_scratch(dispatch *self, const char *name, int64_t offset, int run);

// The batch's flag, for common/clamp.wgsl.
void webgpu_clamp_flag(dispatch *self);

// Chooses what `gated` computes in common/activate.wgsl.
void webgpu_activation(dispatch *self, assay_activation activation);

// A further u32 in `args`.
void webgpu_number(dispatch *self, const char *name, int64_t value);

// Every plan ends with this: why the device cannot run it, or NULL. `rounds` is the most that the
// loops of one thread make in all.
const char *webgpu_refusal(const problem *problem, const capabilities *device, const plan *plan,
                           int64_t rounds);

// The levels that a type's codes stand for, as prelude.wgsl names them.
static inline const char *webgpu_levels(assay_type type) {
    const format *storage = format_of(type);
    return !storage->levels ? "none" : storage->has_exponent_scale ? "fp4" : "iq4";
}

// How many threads, a power of two, should share `count` items so that each gets about `each`.
static inline int webgpu_lanes(int64_t count, int each) {
    return (int)min_i64(next_power_of_two(ceil_div(count, each)), WEBGPU_THREADS);
}

// The numbers of common/row_place.wgsl, for kv_store and rope_store.
void webgpu_row_places(dispatch *kernel, const problem *problem);

// Plans a kernel that leaves the size of its subgroups in the first word of its scratch.
void webgpu_plan_subgroup_probe(plan *plan);

extern const variant webgpu_probes[];
