// Turns preprocessed MSL into the C++ that clang compiles after msl/prelude.hpp.
#pragma once

#include "simulator/core/tokens.h"
#include "simulator/msl/abi.h"

// The tokens that name a kernel's own threadgroup variables, in the order of their regions.
typedef struct threadgroup_variables {
    int names[MSL_REGIONS - MSL_MOST_ARGUMENTS];
    int count;
} threadgroup_variables;

typedef struct kernel_entry {
    text name;
    int place; // the token at which its errors are reported
    threadgroup_variables variables;
    text code; // defines __msl_entry_N and __msl_describe_N, where N is its index
    int after; // the token that the code follows
} kernel_entry;

typedef struct translation {
    tokens tokens;
    kernel_entry *kernels; // in the order of the source
    int kernel_count;
    int constant_count; // each defines __msl_constant_NAME, an int[2] of its index and type
} translation;

// `source` must outlast the result. Fails if there is anything in the log; free it even so.
bool translation_make(const char *source, text *log, translation *self);
void translation_free(translation *self);

// The C++, with the entries of kernels [first, end).
void translation_write(const translation *self, int first, int end, text *out);

// Its steps. rules.c refuses what C++ allows and MSL does not, and dialect.c edits the reverse.
void rules_hold(const tokens *source);
void dialect_edit(tokens *source);
threadgroup_variables dialect_edit_kernel_body(tokens *source, int brace);
