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
    int name_at; // where its name is in the source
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
    bool pads_values;  // they are a C struct, which may be padded past its last member
    bool binds_guards; // WGSL: the kernel cannot tell if a binding goes on past its tensor
    uint64_t key;      // from custom_dispatch: launches with the same one share their compiled code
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

// Keeps each arrayLength from counting more than the launch's tensor, where it can tell how.
assay_status custom_cap_lengths(text *code, const custom_launch *launch, bool *capped_all,
                                assay_error *error);

// custom_flatten.c: part of custom_adapt_wgsl.
assay_status custom_flatten_workgroups(text *code, assay_error *error);

// custom_wgsl.c

// Gives the arguments, which are all memory, to the storage bindings in order, and the values to
// the uniform one.
assay_status custom_bind_wgsl(custom_launch *self, assay_error *error);

// Checks that the entry is one of the source's, or if it is empty that there is only one.
assay_status custom_find_wgsl_entry(custom_launch *self, assay_error *error);

// Makes an argument of each declaration instead: enough to compile, but not to launch.
assay_status custom_declare_wgsl(custom_launch *self, assay_error *error);

// custom_cuda.c

// Removes the host functions that NVRTC would refuse: launchers, and `main`.
void custom_adapt_cuda(text *code);

// Fills in an empty entry with the source's only kernel.
assay_status custom_find_cuda_entry(custom_launch *self, assay_error *error);
