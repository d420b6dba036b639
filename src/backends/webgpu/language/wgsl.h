// WGSL as users write it. None of this needs wgpu-native. runtime/language.h says what the
// functions of its table do.
#pragma once

#include "runtime/language.h"

enum { WGSL_MAX_GROUPS = 4 }; // of bindings

extern const language wgsl_language;

// adapt.c: an `override` that `names` has becomes a constant of that value.
assay_status wgsl_adapt(text *code, const scope *names, assay_error *error);

// gaps.c and flatten.c: parts of wgsl_adapt.
assay_status wgsl_fill_gaps(text *code, assay_error *error);
assay_status wgsl_flatten_workgroups(text *code, assay_error *error);

// zero.c: makes an entry, or the first one if `entry` is empty, begin by clearing the workgroup
// memory that it uses. Doing so twice changes nothing.
assay_status wgsl_zero_workgroup(text *code, const char *entry, assay_error *error);

// guard.c: keeps each arrayLength from counting a guard.
assay_status wgsl_hide_guards(text *code, const custom_launch *launch, bool clamps,
                              assay_error *error);

// loops.c
bool wgsl_has_loops(const char *code);
assay_status wgsl_unroll_loops(text *code, int times, assay_error *error);
assay_status wgsl_report_cut_loops(text *code, custom_argument *report, assay_error *error);

// subgroups.c
bool wgsl_uses_subgroups(const char *code);
int wgsl_replace_subgroup_size(text *code, int assumed, int actual);

// starter.c
void wgsl_write_starter(const starter_kernel *kernel, text *out);

// ---- reflect.c ----

// Gives the arguments, which are all memory, to the storage bindings in order, and the values to
// the uniform one.
assay_status wgsl_bind(custom_launch *self, assay_error *error);

// WebGPU binds a buffer either all for reading or all for writing, and the scratch is one buffer.
// So if a launch writes any of it, this declares the rest `read_write` too.
assay_status wgsl_share_scratch(text *code, custom_launch *self, assay_error *error);

// Makes an argument of each declaration: enough to compile, but not to launch.
assay_status wgsl_declare(custom_launch *self, assay_error *error);

// Checks that the entry is one of the source's, or if it is empty that there is only one.
assay_status wgsl_check_entry(custom_launch *self, assay_error *error);
