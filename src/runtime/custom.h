// Kernels that a user wrote. Unlike ours they have no prelude and no generated accessors: they get
// bare memory and values, on a grid of their own.
#pragma once

#include "base/template.h"
#include "runtime/plan.h"

enum {
    CUSTOM_MAX_ARGUMENTS = 48,
    CUSTOM_MAX_VALUE_BYTES = 512,
    CUSTOM_MAX_GROUPS = 4, // of WGSL bindings
};

typedef enum custom_home { CUSTOM_OPERAND, CUSTOM_SCRATCH, CUSTOM_VALUES } custom_home;

typedef struct custom_argument {
    char name[VALUE_WORD_BYTES]; // for messages
    custom_home home;
    int operand;
    int64_t offset, bytes; // in the operand, the plan's scratch or the launch's `values`
    int64_t guard_bytes;   // after it in the scratch; an operand's buffer has its own

    // WGSL: the declaration that it is bound to.
    int group, binding;
    bool writable;
    char declared[VALUE_WORD_BYTES];
} custom_argument;

struct custom_launch {
    const expansion *source;
    const custom_launch *unwatched; // NULL, or the same with less added, for a compiler's errors
    const char *options;            // for NVRTC, each ended by a newline
    char entry[256];                // empty for the only one in the source
    uint32_t grid[3], block[3];
    int shared_bytes;
    int argument_count, value_bytes;
    custom_argument arguments[CUSTOM_MAX_ARGUMENTS];
    uint8_t values[CUSTOM_MAX_VALUE_BYTES];
    bool pads_values; // they are a C struct, which may be padded past its last member
    uint64_t key;     // from custom_dispatch: launches with the same one share their compiled code
};

// Replaces C's and WGSL's comments with spaces, so that what is left can be searched for code.
void custom_blank_comments(char *code, bool is_wgsl);

// Replaces [begin, end) with spaces. Newlines stay, so that every line keeps its number.
void custom_blank(char *begin, const char *end);

// "x, weight, y", for a message.
words custom_names(const custom_argument *arguments, int count);

// The dispatch of a launch that is complete, which points to it.
dispatch custom_dispatch(custom_launch *self);

// custom_adapt.c

// Turns WGSL as people write it into what wgpu-native takes, line for line. An `override` that
// `names` has becomes a constant of that value.
assay_status custom_adapt_wgsl(text *code, const scope *names, assay_error *error);

// custom_zero.c: makes an entry, or the first one if `entry` is empty, begin by clearing the
// workgroup memory that it uses. Doing so twice changes nothing.
assay_status custom_zero_workgroup(text *code, const char *entry, assay_error *error);

// custom_guard.c: keeps each arrayLength from counting the guard that is bound after the launch's
// tensor. With `clamps`, an index that would miss a far guard goes to the end of it.
assay_status custom_hide_guards(text *code, const custom_launch *launch, bool clamps,
                                assay_error *error);

// custom_loops.c, for a device with a `loop_limit`.

// Repeats the body of each innermost loop up to `times`, so that it goes round less often.
assay_status custom_unroll_loops(text *code, int times, assay_error *error);

// Adds a binding of two u32, which must start with all their bits set. A thread whose loops were
// cut short clears the first as it ends.
enum { CUSTOM_REPORT_BINDING = 999 };
assay_status custom_report_cut_loops(text *code, assay_error *error);

// custom_gaps.c and custom_flatten.c: parts of custom_adapt_wgsl.
assay_status custom_fill_gaps(text *code, assay_error *error);
assay_status custom_flatten_workgroups(text *code, assay_error *error);

// custom_wgsl.c

// Gives the arguments, which are all memory, to the storage bindings in order, and the values to
// the uniform one.
assay_status custom_bind_wgsl(custom_launch *self, assay_error *error);

// WebGPU binds a buffer either all for reading or all for writing, and the scratch is one buffer.
// So if a launch writes any of it, this declares the rest `read_write` too.
assay_status custom_share_scratch(text *code, custom_launch *self, assay_error *error);

// Checks that the entry is one of the source's, or if it is empty that there is only one.
assay_status custom_find_wgsl_entry(custom_launch *self, assay_error *error);

// Makes an argument of each declaration instead: enough to compile, but not to launch.
assay_status custom_declare_wgsl(custom_launch *self, assay_error *error);

// custom_cuda.c

// Removes the host functions that NVRTC would refuse: launchers, and `main`.
void custom_adapt_cuda(text *code);

// Fills in an empty entry with the source's only kernel.
assay_status custom_find_cuda_entry(custom_launch *self, assay_error *error);
