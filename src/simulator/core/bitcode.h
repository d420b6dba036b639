// From what clang makes of a translation to a kernel that can be loaded.
#pragma once

#include "simulator/core/llvm.h"
#include "simulator/core/toolchain.h"
#include "simulator/msl/abi.h"

enum { MSL_MOST_STACK_BYTES = 160 * 1024 }; // of a thread's variables

// What instrumenting a kernel finds out. Its library has this as __msl_facts, and the place of each
// site, one a line, as __msl_sites.
typedef struct kernel_facts {
    uint64_t array_bytes[MSL_REGIONS]; // 0 for an argument, and for an array that is never used
    // Every access to a region covers whole cells of 2 to this power bytes.
    uint8_t cell_shift[MSL_REGIONS];
    int most_threads;
} kernel_facts;

// Refuses recursion, functions with no definition, and pointers that lose their address space.
bool bitcode_inspect(ir module, text *log);

// Makes an object file of one kernel, with __msl_entry, __msl_describe and __msl_initialize.
bool bitcode_build(const toolchain *tools, ir_file *file, int kernel, const char *object,
                   text *log);

// Its steps, in instrument.c. The last two take the entry, with all inlined into it.
typedef struct instrumenter {
    ir context, module, builder;
    kernel_facts facts;
    text sites;
    int site_count;
    text *log;
} instrumenter;

void instrument_arithmetic(instrumenter *self, ir function);
bool instrument_waits(instrumenter *self, ir entry);
bool instrument_accesses(instrumenter *self, ir entry);
