// From a dispatch to WGSL: common/prelude.wgsl, the struct of its arguments, common/binding.wgsl
// for each binding, common/tensor.wgsl for each tensor, and last the kernel's own file.
#pragma once

#include "backends/webgpu/bindings.h"
#include "base/template.h"

// All that a kernel's source and arguments follow from.
typedef struct kernel_call {
    const capabilities *device;
    const problem *problem;
    const dispatch *dispatch;
    binding_set bindings;
    int64_t first_group, end_group; // that this launch of it does; at first, all
} kernel_call;

// The step's plan must have been accepted for this device.
void kernel_call_new(kernel_call *self, const capabilities *device, const step *step,
                     const dispatch *dispatch);

// Calls with the same key have the same source. It is much cheaper than that source.
uint64_t kernel_key(const kernel_call *self);

assay_status kernel_source(const kernel_call *self, expansion *out, assay_error *error);

enum { ARGUMENTS_BYTES = 2048 }; // a multiple of the alignment of uniforms

// Fills the kernel's `args`.
void kernel_arguments(const kernel_call *self, uint32_t out[ARGUMENTS_BYTES / 4]);
