// How a dispatch's tensors become storage bindings, within WebGPU's rules:
//
// - A buffer that the dispatch writes is writable in all of its bindings, and those may not
//   overlap. Tensors that lie close together in it therefore share one.
// - A binding begins on a multiple of 256 bytes. The rest of a tensor's offset is a uniform.
// - A binding has a largest size. A longer range is bound as several windows, and the generated
//   code picks the one that holds an address.
#pragma once

#include "backends/webgpu/webgpu.h"

enum { MOST_TENSORS = OP_MAX_OPERANDS + 4, MOST_WINDOWS = 32 };

typedef enum home { IN_OPERAND, IN_SCRATCH, IN_FLAG, IN_CONSTANTS } home;

typedef struct binding {
    home home;
    assay_buffer *buffer; // of operands, unless they are only laid out
    bool writable;
    bool holds_only_f16;
    int64_t begin, end; // in the buffer
    int grain;          // the bytes of an element: the least of its tensors' grains
    int first_window, window_count;
    int64_t window_bytes; // of all but the last
} binding;

typedef struct bound_tensor {
    const char *name;
    home home;
    view view; // as the kernel sees it
    bool written;
    int grain; // the most bytes that one access can move, given its alignment: 2, 4, 8 or 16
    int binding;
} bound_tensor;

typedef struct binding_set {
    int tensor_count, binding_count, window_count;
    bound_tensor tensors[MOST_TENSORS];
    binding bindings[MOST_TENSORS];
} binding_set;

// Returns NULL, or why the tensors cannot be bound.
const char *bindings_assign(const problem *problem, const plan *plan, const dispatch *dispatch,
                            const capabilities *device, binding_set *self);
