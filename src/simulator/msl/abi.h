// What a compiled kernel and the simulator agree on. It is both C and C++, and includes nothing.
#pragma once

// A worker's context and its threads' stacks lie in one arena, which is aligned to its size. So a
// kernel finds the context from its stack pointer.
#define MSL_ARENA_BYTES (1UL << 28)

// A region is memory that a kernel may touch. Each argument has the region of its position, and the
// kernel's own threadgroup arrays follow.
enum { MSL_MOST_ARGUMENTS = 64, MSL_REGIONS = 128, MSL_UNKNOWN_REGION = -1 };

typedef struct msl_region {
    unsigned long start, readable, writable; // an address, and two counts of bytes
    char *pointer;                           // what the kernel gets
} msl_region;

// Where each thread attribute lies in the context. Those that are three apart are vectors.
enum {
    MSL_THREAD_POSITION_IN_GRID = 0,
    MSL_THREAD_POSITION_IN_THREADGROUP = 3,
    MSL_THREADGROUP_POSITION_IN_GRID = 6,
    MSL_THREADS_PER_GRID = 9,
    MSL_THREADGROUPS_PER_GRID = 12,
    MSL_THREADS_PER_THREADGROUP = 15,
    MSL_DISPATCH_THREADS_PER_THREADGROUP = 18,
    MSL_GRID_ORIGIN = 21,
    MSL_THREAD_INDEX_IN_THREADGROUP = 24,
    MSL_THREAD_INDEX_IN_SIMDGROUP,
    MSL_THREAD_INDEX_IN_QUADGROUP,
    MSL_SIMDGROUP_INDEX_IN_THREADGROUP,
    MSL_QUADGROUP_INDEX_IN_THREADGROUP,
    MSL_SIMDGROUPS_PER_THREADGROUP,
    MSL_QUADGROUPS_PER_THREADGROUP,
    MSL_DISPATCH_SIMDGROUPS_PER_THREADGROUP,
    MSL_DISPATCH_QUADGROUPS_PER_THREADGROUP,
    MSL_THREADS_PER_SIMDGROUP,
    MSL_ATTRIBUTES,
};

// What the active lanes of a SIMD-group do together: one of each of the first three enums, added.
enum {
    MSL_SHUFFLE,
    MSL_BALLOT,
    MSL_MEET, // only wait for each other
    MSL_SUM,
    MSL_PRODUCT,
    MSL_MIN,
    MSL_MAX,
    MSL_AND,
    MSL_OR,
    MSL_XOR,
    MSL_OPERATION_MASK = 15,
};
enum { MSL_UNSIGNED = 0, MSL_SIGNED = 16, MSL_FLOAT = 32, MSL_NUMBER_MASK = 48 };
enum { MSL_TOTAL = 0, MSL_INCLUSIVE = 64, MSL_EXCLUSIVE = 128, MSL_PREFIX_MASK = 192 };
enum { MSL_IN_QUADS = 256, MSL_NEEDS_ALL_LANES = 512 };

enum { MSL_READS = 0, MSL_WRITES = 1, MSL_IS_ATOMIC = 2 };

// A lane's two elements of an 8 x 8 matrix.
typedef struct msl_pair {
    float first, second;
} msl_pair;

// A site is a place in the kernel. Those at which threads wait are numbered in program order.
typedef struct msl_context {
    msl_region regions[MSL_REGIONS];
    unsigned attributes[MSL_ATTRIBUTES]; // of the thread that is starting
    unsigned thread_index;               // of the one that is running
    int turns_left;                      // of any loop, until `check_time`

    void (*barrier)(int site);
    void (*converge)(int site);
    unsigned long (*exchange)(int site, int operation, unsigned long value, unsigned source_lane);
    msl_pair (*multiply)(int site, msl_pair a, msl_pair b, msl_pair c);
    void (*access)(int site, unsigned long address, unsigned long bytes, unsigned alignment,
                   int region, int how);
    void (*check_time)(int site);
    void (*fault)(int site, const char *what); // does not return
} msl_context;

typedef struct msl_parameter {
    const char *name;
    int position, index; // the index is -1 if the source gives none
    int is_threadgroup, is_writable, is_reference, is_present, type;
    unsigned long size, alignment;
} msl_parameter;

// For what runs outside a dispatch: setting function constants, and describing the parameters.
typedef struct msl_host {
    void *self;
    const void *(*constant_value)(void *self, int index); // NULL if it has none
    void (*declare)(void *self, const msl_parameter *parameter);
} msl_host;
