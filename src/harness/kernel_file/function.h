// A kernel file in Python. Its entry is a function, which is given the operands where they lie.
#pragma once

#include "harness/check/bridge.h"
#include "runtime/language.h"

// It belongs to no back end: it runs on CUDA and on the CPU, and is never compiled by Assay.
extern const language python_language;

struct kernel_case;
struct kernel_file;

// If this line of Python says how to run the kernel, gives what follows its marker; otherwise NULL.
const char *function_directive(const char *line);

// The back end that suits the file best, and whether its lines and a device suit it at all.
const char *function_default_device(const struct kernel_file *file);
assay_status function_check(const struct kernel_file *file, const assay_device *device,
                            assay_error *error);

// Whether the file is for Triton, which on this device runs in its interpreter.
bool function_is_interpreted(const struct kernel_file *file, const assay_device *device);

// Makes a case whose lines have been read into one that calls its entry.
assay_status function_plan(struct kernel_case *self, assay_error *error);

// function_syntax.c: has Python compile the file and look for its entry, and imports nothing.
assay_status function_compile(const struct kernel_case *self, compile_report *report,
                              assay_error *error);

// In the process that has Python: loads the file, and makes this the case that Python calls.
assay_status function_open(struct kernel_case *self, bridge *python, assay_error *error);
