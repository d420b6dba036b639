// Judges a kernel's accesses: their bounds, their alignment, and races on threadgroup memory.
//
// Two threads race if they touch one cell, one of them writes, and they have not met in between.
// All meet at a threadgroup_barrier; the lanes of a SIMD-group meet at any operation of theirs.
#include <stdio.h>
#include <string.h>

#include "simulator/core/worker.h"

void memory_prepare(worker *self) {
    const job *work = self->job;
    if (self->time > INT32_MAX) {
        memset(self->cells, 0, sizeof self->cells);
        self->time = 0;
    }
    self->barrier_time = ++self->time;
    self->doubted.bytes = 0;
    if (self->prepared_for != work->number) {
        self->prepared_for = work->number;
        memcpy(self->context.regions, work->regions, sizeof work->regions);
    }
    for (int i = 0; i < work->used_count; i++) {
        if (!work->is_threadgroup[work->used[i]])
            continue;
        msl_region *region = &self->context.regions[work->used[i]];
        region->pointer = self->memory + work->regions[work->used[i]].start;
        region->start = (uintptr_t)region->pointer;
        memset(region->pointer, 0xff, region->readable); // a NaN, in any floating type
    }
}

static words region_name(const worker *self, int region) {
    words name = {"an argument that a function constant leaves out"};
    const char *given = region < MSL_MOST_ARGUMENTS ? self->job->names[region]
                                                    : self->job->pipeline->variable_names[region];
    if (given)
        snprintf(name.string, sizeof name, "'%s'", given);
    else if (region >= MSL_MOST_ARGUMENTS)
        snprintf(name.string, sizeof name, "a threadgroup variable of a kernel that it calls");
    return name;
}

static _Noreturn void report_race(worker *self, int site, int region, const char *own,
                                  touch earlier, const char *theirs) {
    bool are_near = earlier.thread / MSL_SIMD_WIDTH == self->context.thread_index / MSL_SIMD_WIDTH;
    worker_fault(
        self, site,
        "races on threadgroup memory: it %s what thread %u %s at %s, in %s, with no %s between",
        own, earlier.thread, theirs, worker_place(self, earlier.site).string,
        region_name(self, region).string, are_near ? "simdgroup_barrier" : "threadgroup_barrier");
}

void memory_judge_doubted(worker *self) {
    size_t bytes = self->doubted.bytes;
    self->doubted.bytes = 0;
    if (memcmp(self->doubted.address, self->doubted.before, bytes) != 0)
        report_race(self, self->doubted.site, self->doubted.region, "overwrites",
                    self->doubted.earlier, "wrote");
}

// The running thread, and since when it has not met the others.
typedef struct viewpoint {
    unsigned thread;
    uint32_t barrier_time, met_at;
} viewpoint;

static inline bool is_far(viewpoint own, touch other) {
    return (own.thread ^ other.thread) >= MSL_SIMD_WIDTH;
}

static inline bool is_concurrent(viewpoint own, touch other) {
    return other.time >= own.barrier_time && other.thread != own.thread &&
           (other.time >= own.met_at || is_far(own, other));
}

static __attribute__((noinline)) void doubt(worker *self, int site, int region, uintptr_t address,
                                            size_t bytes, touch earlier) {
    if (bytes > sizeof self->doubted.before)
        report_race(self, site, region, "overwrites", earlier, "wrote");
    self->doubted.address = (const char *)address;
    self->doubted.bytes = bytes;
    self->doubted.site = site;
    self->doubted.region = region;
    self->doubted.earlier = earlier;
    memcpy(self->doubted.before, self->doubted.address, bytes);
}

static inline void look_for_races(worker *self, int site, uintptr_t address, size_t bytes,
                                  int region, int how) {
    unsigned thread = self->context.thread_index,
             shift = self->job->pipeline->facts.cell_shift[region];
    viewpoint own = {thread, self->barrier_time, self->simdgroups[thread / MSL_SIMD_WIDTH].met_at};
    touch now = {self->time, (uint16_t)thread, (uint16_t)site};
    uintptr_t start = self->context.regions[region].start;
    cell *at = &self->cells[start - (uintptr_t)self->memory + ((address - start) >> shift)];

    for (cell *end = at + (bytes >> shift); at < end; at++) {
        if (is_concurrent(own, at->write)) {
            if (how != MSL_WRITES)
                report_race(self, site, region, how & MSL_WRITES ? "updates" : "reads", at->write,
                            "wrote");
            doubt(self, site, region, address, bytes, at->write);
        }
        if (how == MSL_READS) {
            if (is_concurrent(own, at->read) &&
                (is_far(own, at->read) || !is_far(own, at->other_read) ||
                 at->other_read.time < own.barrier_time))
                at->other_read = at->read;
            at->read = now;
        } else if (how & MSL_WRITES) {
            touch read = is_concurrent(own, at->read) ? at->read : at->other_read;
            if (is_concurrent(own, read))
                report_race(self, site, region, "overwrites", read, "read");
            if (how == MSL_WRITES)
                at->write = now;
        }
    }
}

static inline bool holds(uintptr_t start, size_t length, uintptr_t address, size_t bytes) {
    return bytes <= length && address - start <= length - bytes;
}

static inline bool allows(const msl_region *region, uintptr_t address, size_t bytes, int how) {
    return holds(region->start, how & MSL_WRITES ? region->writable : region->readable, address,
                 bytes);
}

static _Noreturn void report_access(worker *self, int site, uintptr_t address, size_t bytes,
                                    unsigned alignment, int region, int how) {
    const msl_region *own = &self->context.regions[region];
    const char *verb = how & MSL_WRITES ? "writes" : "reads";
    long long offset = (long long)(address - (uintptr_t)own->pointer);
    if (allows(own, address, bytes, how))
        worker_fault(self, site,
                     "makes a misaligned access: it %s at byte %lld of %s, an address that must be "
                     "a multiple of %u",
                     verb, offset, region_name(self, region).string, alignment);
    if (allows(own, address, bytes, MSL_READS))
        worker_fault(self, site, "writes to %s, which is read-only",
                     region_name(self, region).string);
    worker_fault(self, site,
                 "goes out of bounds: it %s %zu bytes at byte %lld of %s, which has %zu", verb,
                 bytes, offset, region_name(self, region).string,
                 (size_t)(own->start + own->readable - (uintptr_t)own->pointer));
}

// For a pointer whose origin the compiler could not tell. MSL_UNKNOWN_REGION if it is to a thread's
// variable or a constant.
static int find_region(worker *self, int site, uintptr_t address, size_t bytes, int how) {
    const job *work = self->job;
    uintptr_t stacks = (uintptr_t)(self + 1), image = (uintptr_t)work->pipeline->image[0];
    if (holds(stacks, MSL_ARENA_BYTES - sizeof *self, address, bytes))
        return MSL_UNKNOWN_REGION;
    for (int i = 0; i < work->used_count; i++)
        if (allows(&self->context.regions[work->used[i]], address, bytes, how))
            return work->used[i];
    if (!(how & MSL_WRITES) &&
        holds(image, (uintptr_t)work->pipeline->image[1] - image, address, bytes))
        return MSL_UNKNOWN_REGION;
    for (int i = 0; i < work->used_count; i++) {
        const msl_region *near = &self->context.regions[work->used[i]];
        if (address - near->start < near->readable + THREADGROUP_GAP)
            return work->used[i];
    }
    worker_fault(self, site,
                 "goes out of bounds: it %s %zu bytes that are in none of its buffers or variables",
                 how & MSL_WRITES ? "writes" : "reads", bytes);
}

void memory_access(int site, unsigned long address, unsigned long bytes, unsigned alignment,
                   int region, int how) {
    worker *self = this_worker();
    if (self->doubted.bytes)
        memory_judge_doubted(self);
    if (region == MSL_UNKNOWN_REGION)
        region = find_region(self, site, address, bytes, how);
    if (region == MSL_UNKNOWN_REGION) {
        if (address & (alignment - 1))
            worker_fault(self, site, "makes a misaligned access to a thread or constant variable");
        return;
    }
    if (!allows(&self->context.regions[region], address, bytes, how) || (address & (alignment - 1)))
        report_access(self, site, address, bytes, alignment, region, how);
    if (self->job->is_threadgroup[region])
        look_for_races(self, site, address, bytes, region, how);
}
