// Fibers, and the order in which they run. A thread runs until it waits for others, and then hands
// the core straight to the next. A SIMD-group goes as far as it can before another starts.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "base/hash.h"
#include "simulator/core/worker.h"

// Stacks are no power of two apart, or their tops would share a few sets of the cache.
enum { FIRST_STACK = 4 << 20, STACK_BYTES = 240 * 1024 + 448, TURNS_BETWEEN_CHECKS = 1 << 16 };
enum { NO_THREAD = -1 };

_Static_assert(sizeof(worker) <= FIRST_STACK &&
                   FIRST_STACK + (uint64_t)STACK_BYTES * MSL_MOST_THREADS <= MSL_ARENA_BYTES,
               "the arena holds a worker and its stacks");

// Saves the registers that a call must keep, and goes on from where `resume` was saved.
void msl_switch_fiber(void **save, void *resume);

#ifdef __x86_64__
enum { FRAME_WORDS = 8, RETURN_WORD = 6 };
__asm__(".pushsection .text\n.hidden msl_switch_fiber\n.globl msl_switch_fiber\nmsl_switch_fiber:\n"
        "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi); mov %rsi, %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "ret\n.popsection");
#else
enum { FRAME_WORDS = 20, RETURN_WORD = 11 };
__asm__(".pushsection .text\n.balign 4\n.hidden msl_switch_fiber\n.globl msl_switch_fiber\n"
        "msl_switch_fiber:\nsub sp, sp, #160\n"
        "stp x19, x20, [sp]; stp x21, x22, [sp, #16]; stp x23, x24, [sp, #32]\n"
        "stp x25, x26, [sp, #48]; stp x27, x28, [sp, #64]; stp x29, x30, [sp, #80]\n"
        "stp d8, d9, [sp, #96]; stp d10, d11, [sp, #112]; stp d12, d13, [sp, #128]\n"
        "stp d14, d15, [sp, #144]\nmov x2, sp; str x2, [x0]; mov sp, x1\n"
        "ldp x19, x20, [sp]; ldp x21, x22, [sp, #16]; ldp x23, x24, [sp, #32]\n"
        "ldp x25, x26, [sp, #48]; ldp x27, x28, [sp, #64]; ldp x29, x30, [sp, #80]\n"
        "ldp d8, d9, [sp, #96]; ldp d10, d11, [sp, #112]; ldp d12, d13, [sp, #128]\n"
        "ldp d14, d15, [sp, #144]\nadd sp, sp, #160\nret\n.popsection");
#endif

words worker_place(const worker *self, int site) {
    const char *line = self->job->pipeline->sites;
    for (; site > 0; site--)
        line = strchr(line, '\n') + 1;
    words place;
    size_t length = strcspn(line, "\n"),
           cut = length < sizeof place ? 0 : length + 1 - sizeof place;
    snprintf(place.string, sizeof place, "%.*s", (int)(length - cut), line + cut);
    if (!length)
        strcpy(place.string, "program_source");
    return place;
}

static _Noreturn void go_home(worker *self) {
    void *abandoned;
    msl_switch_fiber(&abandoned, self->home);
    abort();
}

void worker_fault(worker *self, int site, const char *format, ...) {
    if (!atomic_exchange(&self->job->has_failed, true)) {
        char what[640];
        va_list values;
        va_start(values, format);
        vsnprintf(what, sizeof what, format, values);
        va_end(values);
        text_add(self->job->log, "%s: error: in %s, thread %u of threadgroup (%u, %u, %u) %s",
                 worker_place(self, site).string, self->job->pipeline->name,
                 self->context.thread_index, self->group[0], self->group[1], self->group[2], what);
    }
    go_home(self);
}

// Of the lanes that wait, those at the earliest site go on. What needs every lane is left until
// nothing else can bring the others.
static void release_lanes(worker *self, simdgroup *group) {
    int first = __builtin_ctz(group->waiting);
    uint32_t lanes = 0;
    for (uint32_t left = group->waiting; left; left &= ~lanes) {
        first = __builtin_ctz(left);
        lanes = 0;
        for (uint32_t rest = left; rest; rest &= rest - 1) {
            int lane = __builtin_ctz(rest);
            if (group->sites[lane] < group->sites[first]) {
                first = lane;
                lanes = 0;
            }
            lanes |= (uint32_t)(group->sites[lane] == group->sites[first]) << lane;
        }
        int operation = group->operations[first];
        if (operation != LANES_CONVERGE && (operation & MSL_NEEDS_ALL_LANES) && lanes != UINT32_MAX)
            continue;
        if (operation != LANES_CONVERGE) {
            lanes_operate(group, lanes, operation);
            group->met_at = ++self->time;
        }
        group->waiting &= ~lanes;
        group->ready = lanes;
        return;
    }
    self->context.thread_index = (unsigned)((group - self->simdgroups) * MSL_SIMD_WIDTH + first);
    worker_fault(
        self, group->sites[first],
        "reaches a matrix operation with %d of the 32 lanes of its SIMD-group, and it needs all",
        __builtin_popcount(lanes));
}

static void release_barrier(worker *self) {
    if (self->barrier_count < self->thread_count) {
        self->context.thread_index = (unsigned)self->barrier_thread;
        worker_fault(
            self, self->barrier_site,
            "waits at a barrier that only %d of %d threads reach; the others have returned",
            self->barrier_count, self->thread_count);
    }
    for (int i = 0; i < self->simdgroup_count; i++)
        self->simdgroups[i].ready = self->simdgroups[i].present;
    self->barrier_count = 0;
    self->barrier_time = ++self->time;
}

// Moves to the first SIMD-group that can run, in this threadgroup's order, from a place in it.
static bool choose_simdgroup(worker *self, unsigned from) {
    for (unsigned step = 0; step < MOST_SIMDGROUPS; step++) {
        int index = (int)((from + step) % MOST_SIMDGROUPS ^ self->simdgroup_order);
        if (index < self->simdgroup_count &&
            (self->simdgroups[index].ready || self->simdgroups[index].waiting)) {
            self->current_simdgroup = index;
            return true;
        }
    }
    return false;
}

static bool choose_next_simdgroup(worker *self) {
    return choose_simdgroup(self, ((unsigned)self->current_simdgroup ^ self->simdgroup_order) + 1);
}

static __attribute__((noinline)) bool make_lanes_ready(worker *self) {
    for (;;) {
        simdgroup *group = &self->simdgroups[self->current_simdgroup];
        if (group->ready)
            return true;
        if (group->waiting) {
            release_lanes(self, group);
        } else if (!choose_next_simdgroup(self)) {
            if (!self->barrier_count)
                return false;
            release_barrier(self);
            choose_simdgroup(self, 0);
        }
    }
}

static inline int choose_thread(worker *self) {
    if (self->doubted.bytes)
        memory_judge_doubted(self);
    if (!self->simdgroups[self->current_simdgroup].ready && !make_lanes_ready(self))
        return NO_THREAD;
    simdgroup *group = &self->simdgroups[self->current_simdgroup];
    uint32_t early = group->ready & self->early_lanes, among = early ? early : group->ready;
    int lane = self->lanes_descend ? 31 - __builtin_clz(among) : __builtin_ctz(among);
    group->ready &= ~(1U << lane);
    return self->current_simdgroup * MSL_SIMD_WIDTH + lane;
}

static void set_thread_attributes(worker *self, unsigned thread) {
    unsigned *at = self->context.attributes, rest = thread;
    for (int axis = 0; axis < 3; axis++) {
        unsigned size = at[MSL_THREADS_PER_THREADGROUP + axis];
        unsigned beyond = rest > size - 1 ? rest / size : 0, position = rest - beyond * size;
        rest = beyond;
        at[MSL_THREAD_POSITION_IN_THREADGROUP + axis] = position;
        at[MSL_THREAD_POSITION_IN_GRID + axis] =
            self->group[axis] * self->job->group_threads[axis] + position;
    }
    at[MSL_THREAD_INDEX_IN_THREADGROUP] = thread;
    at[MSL_THREAD_INDEX_IN_SIMDGROUP] = thread % MSL_SIMD_WIDTH;
    at[MSL_THREAD_INDEX_IN_QUADGROUP] = thread % 4;
    at[MSL_SIMDGROUP_INDEX_IN_THREADGROUP] = thread / MSL_SIMD_WIDTH;
    at[MSL_QUADGROUP_INDEX_IN_THREADGROUP] = thread / 4;
}

// A thread that ends leaves its stack to the next, if that has yet to start. So a kernel that never
// waits runs on one.
static _Noreturn void run_threads(void) {
    worker *self = this_worker();
    int thread = (int)self->context.thread_index;
    if (!self->stacks_taken++)
        thread = choose_thread(self);
    for (; thread != NO_THREAD; thread = choose_thread(self)) {
        self->context.thread_index = (unsigned)thread;
        void *abandoned;
        if (self->stack_pointers[thread])
            msl_switch_fiber(&abandoned, self->stack_pointers[thread]);
        set_thread_attributes(self, (unsigned)thread);
        self->job->pipeline->entry();
    }
    go_home(self);
}

static void *new_stack(worker *self) {
    char *top = (char *)self + FIRST_STACK + (size_t)(self->stacks_taken + 1) * STACK_BYTES;
    uintptr_t *frame = (uintptr_t *)top - FRAME_WORDS;
    memset(frame, 0, FRAME_WORDS * sizeof *frame);
    frame[RETURN_WORD] = (uintptr_t)run_threads;
    return frame;
}

static inline void yield(worker *self) {
    unsigned own = self->context.thread_index;
    int next = choose_thread(self); // there is one, if only the caller
    if (next == (int)own)
        return;
    self->context.thread_index = (unsigned)next;
    void *resume = self->stack_pointers[next];
    msl_switch_fiber(&self->stack_pointers[own], resume ? resume : new_stack(self));
}

static inline simdgroup *own_simdgroup(worker *self) {
    return &self->simdgroups[self->context.thread_index / MSL_SIMD_WIDTH];
}

static inline void wait_for_lanes(worker *self, int site, int operation) {
    simdgroup *group = own_simdgroup(self);
    unsigned lane = self->context.thread_index % MSL_SIMD_WIDTH;
    group->sites[lane] = site;
    group->operations[lane] = operation;
    group->waiting |= 1U << lane;
    yield(self);
}

static void converge(int site) {
    wait_for_lanes(this_worker(), site, LANES_CONVERGE);
}

static unsigned long exchange(int site, int operation, unsigned long value, unsigned source_lane) {
    worker *self = this_worker();
    simdgroup *group = own_simdgroup(self);
    unsigned lane = self->context.thread_index % MSL_SIMD_WIDTH;
    group->values[lane] = value;
    group->sources[lane] = source_lane;
    wait_for_lanes(self, site, operation);
    return group->values[lane];
}

static msl_pair multiply(int site, msl_pair a, msl_pair b, msl_pair c) {
    worker *self = this_worker();
    simdgroup *group = own_simdgroup(self);
    unsigned lane = self->context.thread_index % MSL_SIMD_WIDTH;
    unsigned row = (lane >> 2 & 4) | (lane >> 1 & 3), column = (lane >> 1 & 4) | (lane & 1) << 1;
    memcpy(&group->a[row][column], &a, sizeof a);
    memcpy(&group->b[row][column], &b, sizeof b);
    memcpy(&group->c[row][column], &c, sizeof c);
    wait_for_lanes(self, site, LANES_MULTIPLY);
    memcpy(&c, &group->c[row][column], sizeof c);
    return c;
}

static void barrier(int site) {
    worker *self = this_worker();
    if (!self->barrier_count++) {
        self->barrier_site = site;
        self->barrier_thread = (int)self->context.thread_index;
    } else if (site != self->barrier_site) {
        worker_fault(self, site,
                     "waits at a barrier that not all reach: thread %d went another way, to %s",
                     self->barrier_thread, worker_place(self, self->barrier_site).string);
    }
    yield(self);
}

// It also lets another SIMD-group run, in case this one is waiting for that in a loop.
static void check_time(int site) {
    worker *self = this_worker();
    self->context.turns_left = TURNS_BETWEEN_CHECKS;
    if (self->job->has_failed)
        go_home(self);
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    double now_s = (double)used.tv_sec + 1e-9 * (double)used.tv_nsec;
    if (self->deadline_s == 0)
        self->deadline_s = now_s + self->job->patience_s;
    if (now_s > self->deadline_s)
        worker_fault(self, site, "seems to hang: its threadgroup has had %g s of processor time",
                     self->job->patience_s);
    own_simdgroup(self)->ready |= 1U << self->context.thread_index % MSL_SIMD_WIDTH;
    choose_next_simdgroup(self);
    yield(self);
}

static void fault(int site, const char *what) {
    worker_fault(this_worker(), site, "%s", what);
}

worker *worker_new(void) {
    char *mapped = mmap(NULL, 2 * MSL_ARENA_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped == MAP_FAILED)
        return NULL;
    size_t before = -(uintptr_t)mapped & (MSL_ARENA_BYTES - 1);
    munmap(mapped, before);
    munmap(mapped + before + MSL_ARENA_BYTES, MSL_ARENA_BYTES - before);
    worker *self = (worker *)(mapped + before);
#ifdef MADV_NOHUGEPAGE
    madvise(self, MSL_ARENA_BYTES, MADV_NOHUGEPAGE); // a stack uses a page or two
#endif
    self->context = (msl_context){.barrier = barrier,
                                  .converge = converge,
                                  .exchange = exchange,
                                  .multiply = multiply,
                                  .access = memory_access,
                                  .check_time = check_time,
                                  .fault = fault};
    return self;
}

// With dispatchThreads, the threadgroups at the far edges are smaller.
static void set_group_attributes(worker *self, uint64_t group) {
    const job *work = self->job;
    unsigned *at = self->context.attributes, threads = 1, most_threads = 1;
    for (int axis = 0; axis < 3; axis++) {
        self->group[axis] = (uint32_t)(group % work->groups[axis]);
        group /= work->groups[axis];
        uint32_t full = work->group_threads[axis];
        uint32_t left = work->grid_threads[axis] - self->group[axis] * full;
        at[MSL_THREADGROUP_POSITION_IN_GRID + axis] = self->group[axis];
        at[MSL_THREADS_PER_GRID + axis] = work->grid_threads[axis];
        at[MSL_THREADGROUPS_PER_GRID + axis] = work->groups[axis];
        at[MSL_THREADS_PER_THREADGROUP + axis] = left < full ? left : full;
        at[MSL_DISPATCH_THREADS_PER_THREADGROUP + axis] = full;
        threads *= at[MSL_THREADS_PER_THREADGROUP + axis];
        most_threads *= full;
    }
    at[MSL_SIMDGROUPS_PER_THREADGROUP] = (threads + MSL_SIMD_WIDTH - 1) / MSL_SIMD_WIDTH;
    at[MSL_QUADGROUPS_PER_THREADGROUP] = (threads + 3) / 4;
    at[MSL_DISPATCH_SIMDGROUPS_PER_THREADGROUP] =
        (most_threads + MSL_SIMD_WIDTH - 1) / MSL_SIMD_WIDTH;
    at[MSL_DISPATCH_QUADGROUPS_PER_THREADGROUP] = (most_threads + 3) / 4;
    at[MSL_THREADS_PER_SIMDGROUP] = MSL_SIMD_WIDTH;
    self->thread_count = (int)threads;
    self->simdgroup_count = (int)at[MSL_SIMDGROUPS_PER_THREADGROUP];
}

// Threadgroups take turns to run their threads upwards, downwards, and in a drawn order.
static void choose_order(worker *self, uint64_t group) {
    uint64_t kind = (group + self->job->number) % 3, bits = random_at(self->job->number, group);
    self->lanes_descend = kind == 2 ? bits >> 63 : kind;
    self->early_lanes = kind == 2 ? (uint32_t)bits : 0;
    self->simdgroup_order = (unsigned)(kind == 2 ? bits >> 32 : -kind) % MOST_SIMDGROUPS;
}

void worker_run(worker *self, job *work, uint64_t group) {
    self->job = work;
    set_group_attributes(self, group);
    choose_order(self, group);
    memory_prepare(self);
    for (int i = 0; i < self->simdgroup_count; i++) {
        int lanes = self->thread_count - i * MSL_SIMD_WIDTH;
        simdgroup *own = &self->simdgroups[i];
        own->ready = own->present = lanes < MSL_SIMD_WIDTH ? (1U << lanes) - 1 : UINT32_MAX;
        own->waiting = own->met_at = 0;
    }
    memset(self->stack_pointers, 0, (size_t)self->thread_count * sizeof(void *));
    self->stacks_taken = self->barrier_count = 0;
    self->deadline_s = 0;
    self->context.turns_left = TURNS_BETWEEN_CHECKS;
    choose_simdgroup(self, 0);
    msl_switch_fiber(&self->home, new_stack(self));
}
