// The Metal back end, as its plans see it. The host's side is in host/.
//
// A plan names a .metal file and a kernel in it, with plan_gpu_kernel. The grid is `groups`
// threadgroups along x, of `threads` each. The file is compiled with its "quoted" includes
// expanded, and with those of the dispatch's defines that it spells out, so plans that differ only
// in the others share one pipeline. The kernel is given:
//
//   [[buffer(0)]]       a struct with a metal_tensor for each tensor, and each number, in the order
//                       of the plan's arguments and aligned as in C
//   [[buffer(1)]], ...  the memory of each tensor, scratch and clamp flag, in that order; then the
//                       dispatch's constants, if it has any
//   [[threadgroup(0)]]  the dispatch's `shared_bytes`, if it has any
#pragma once

#include "backends/metal/ops.h"

extern const backend metal_backend;

enum { SIMD_WIDTH = 32 };

// Versions of the shading language, as capabilities.architecture has them.
enum { MSL_OLDEST = 30, MSL_BFLOAT = 31, MSL_TENSORS = 40 };

// As `tensor_layout` in common/layout.mh. An operand that was left out is all zeros, and is bound
// to a few bytes that mean nothing.
typedef struct metal_tensor {
    int64_t offset;                  // in bytes, from the pointer, which is aligned to 256
    int64_t scales_offset;           // in bytes, from there
    int64_t strides[ASSAY_MAX_RANK]; // the last axis comes last, whatever the rank
    int32_t type;                    // an assay_type
    int32_t is_present, is_packed;
    int32_t is_aligned; // its rows are contiguous, and are whole 16-byte vectors
} metal_tensor;

// What plans may assume of a GPU whose system has that version of the language.
capabilities metal_capabilities(int language_version, int compute_units);

// For matmul/weight_rows.mh. A kernel that cannot use that is compiled once for all types of w.
void metal_define_weights(dispatch *kernel, const view *w);

extern const variant metal_probes[];

// Turns the dispatch of PROBE_TENSOR_RATE into as much work on older instructions, if there are
// any.
bool metal_fall_back_probe(dispatch *kernel);
