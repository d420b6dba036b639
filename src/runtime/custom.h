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

    // WGSL: the declaration that it is bound to.
    int group, binding;
    bool writable;
} custom_argument;

struct custom_launch {
    const expansion *source;
    const char *options; // for NVRTC, each ended by a newline
    char entry[256];     // empty for the only one in the source
    uint32_t grid[3], block[3];
    int shared_bytes;
    int argument_count, value_bytes;
    custom_argument arguments[CUSTOM_MAX_ARGUMENTS];
    uint8_t values[CUSTOM_MAX_VALUE_BYTES];
    bool pads_values; // they are a C struct, which may be padded past its last member

    // Set by the functions below.
    uint64_t key;         // launches with the same one share their compiled code
    bool measures_arrays; // it calls arrayLength, so a binding must end where its tensor does
};

// Replaces C's and WGSL's comments with spaces, so that what is left can be searched for code.
void custom_blank_comments(char *code, bool is_wgsl);

// Replaces [begin, end) with spaces. Newlines stay, so that every line keeps its number.
void custom_blank(char *begin, const char *end);

// Adds a launch that is complete to a plan, which points to it from then on.
void custom_plan(custom_launch *self, plan *plan);

// custom_wgsl.c

// Turns WGSL as people write it into what wgpu-native takes, line for line. An `override` that
// `names` has becomes a constant of that value.
assay_status custom_adapt_wgsl(text *code, const scope *names, assay_error *error);

// Gives the arguments, which are all memory, to the storage bindings in order, and the values to
// the uniform one.
assay_status custom_bind_wgsl(custom_launch *self, assay_error *error);

// Makes an argument of each declaration instead: enough to compile, but not to launch.
assay_status custom_declare_wgsl(custom_launch *self, assay_error *error);

// custom_cuda.c

// Removes the host functions that NVRTC would refuse: launchers, and `main`.
void custom_adapt_cuda(text *code);

// Fills in an empty entry with the source's only kernel.
assay_status custom_find_cuda_entry(custom_launch *self, assay_error *error);
