// Libraries and pipelines, from the inside.
#pragma once

#include "simulator/core/bitcode.h"

// Ends a public call: returns `is_good`, and otherwise makes the log the caller's message.
bool hand_over(bool is_good, text *log, char **message);

// The shared library of a kernel, which is built unless the cache has it.
bool library_build_kernel(const msl_library *self, int kernel, file_path *path, text *log);

// Gives a pipeline its `place` and `variable_names`. Fails for lack of memory.
bool library_label_pipeline(const msl_library *self, int kernel, msl_pipeline *pipeline);

struct msl_pipeline {
    char *name;
    text place;                        // FILE:LINE
    char *variable_names[MSL_REGIONS]; // by region, for its own threadgroup variables
    void *code; // the shared library, which every pipeline of this kernel shares
    void (*entry)(void), (*describe)(void), (*initialize)(void);
    const msl_host **host;
    const char *const *image; // its first byte, and the one after its last
    const char *sites;
    kernel_facts facts;

    msl_constant *constants; // each with its index
    int constant_count;

    msl_argument arguments[MSL_MOST_ARGUMENTS];
    int regions[MSL_MOST_ARGUMENTS]; // of each of those
    msl_reflection reflection;
};

// A kernel's function constants are variables, so one pipeline is in use at a time. This waits for
// its turn, and sets them.
void pipeline_acquire(const msl_pipeline *self);
void pipeline_release(void);
