// A worker runs one threadgroup at a time on one core, with a fiber for each of its threads.
#pragma once

#include <stdatomic.h>

#include "simulator/core/library.h"

enum { MOST_SIMDGROUPS = MSL_MOST_THREADS / MSL_SIMD_WIDTH };

// Regions lie this far apart in threadgroup memory, so that a stray access falls between them.
enum { THREADGROUP_GAP = 256 };
enum { THREADGROUP_SPAN = MSL_MOST_THREADGROUP_BYTES + MSL_REGIONS * 2 * THREADGROUP_GAP };

// Beside the operations of abi.h.
enum { LANES_MULTIPLY = MSL_OPERATION_MASK | MSL_NEEDS_ALL_LANES, LANES_CONVERGE = -1 };

// A dispatch, as its workers share it.
typedef struct job {
    const msl_pipeline *pipeline;
    uint32_t groups[3], group_threads[3], grid_threads[3];
    msl_region regions[MSL_REGIONS]; // the start of one in threadgroup memory is an offset
    bool is_threadgroup[MSL_REGIONS];
    const char *names[MSL_REGIONS]; // NULL but for arguments
    int used[MSL_REGIONS], used_count;
    uint64_t number; // of the dispatch, which chooses the orders of its threads
    double patience_s;
    atomic_bool has_failed;
    text *log; // for the first that fails
} job;

typedef struct simdgroup {
    uint32_t present, ready, waiting; // a bit for each lane
    uint32_t met_at;                  // the time at which its lanes last met
    int sites[MSL_SIMD_WIDTH], operations[MSL_SIMD_WIDTH];
    uint64_t values[MSL_SIMD_WIDTH]; // given, and then taken
    uint32_t sources[MSL_SIMD_WIDTH];
    float a[8][8], b[8][8], c[8][8];
} simdgroup;

typedef struct touch {
    uint32_t time;
    uint16_t thread, site;
} touch;

// What has been done to a few bytes of threadgroup memory.
typedef struct cell {
    touch write, read;
    touch other_read; // by another thread; if any is of another SIMD-group, one of those
} cell;

typedef struct worker {
    msl_context context; // first, at the start of the arena
    job *job;
    uint64_t prepared_for; // the number of the dispatch whose regions the context has
    uint32_t group[3];
    int thread_count, simdgroup_count;
    unsigned simdgroup_order; // what their indices are XORed with
    uint32_t early_lanes;     // which run before the others
    bool lanes_descend;
    int current_simdgroup;
    double deadline_s; // 0 until it is first needed

    void *home;                             // the stack pointer of whoever runs the threadgroup
    void *stack_pointers[MSL_MOST_THREADS]; // NULL for a thread that has not started
    int stacks_taken;
    simdgroup simdgroups[MOST_SIMDGROUPS];
    int barrier_site, barrier_count, barrier_thread;

    uint32_t time, barrier_time; // it advances whenever threads meet
    // Threads may all write one value to one place, so this write races only if it changes that.
    struct {
        const char *address;
        size_t bytes;
        char before[64];
        int site, region;
        touch earlier;
    } doubted;
    cell cells[THREADGROUP_SPAN];
    _Alignas(THREADGROUP_GAP) char memory[THREADGROUP_SPAN];
} worker;

// Only on a fiber.
static inline worker *this_worker(void) {
    return (worker *)((uintptr_t)__builtin_frame_address(0) & ~(MSL_ARENA_BYTES - 1));
}

// ---- threads.c ----

worker *worker_new(void); // it lasts as long as the process; NULL if there is no memory
void worker_run(worker *self, job *work, uint64_t group);

// Ends the threadgroup, and the dispatch: "FILE:LINE: error: in KERNEL, thread ... of ... WHAT".
_Noreturn void worker_fault(worker *self, int site, const char *format, ...) PRINTF_LIKE(3);
words worker_place(const worker *self, int site);

// ---- lanes.c ----

// Does an operation among the lanes of a mask, which have given their values.
void lanes_operate(simdgroup *group, uint32_t lanes, int operation);

// ---- memory.c ----

void memory_prepare(worker *self); // for a threadgroup
void memory_access(int site, unsigned long address, unsigned long bytes, unsigned alignment,
                   int region, int how);
void memory_judge_doubted(worker *self); // once the write has been made
