// What a back end provides. None of its functions names an op.
#pragma once

#include <limits.h>
#include <pthread.h>

#include "base/text.h"
#include "runtime/plan.h"
#include "runtime/records.h"

typedef struct backend backend;
typedef struct language language; // see language.h

struct assay_device {
    const backend *backend;
    void *state; // the back end's
    atomic_int references;
    assay_device_info info;
    capabilities capabilities;
    pthread_mutex_t profile_lock;
    assay_device_profile profile;
    char identity[48];              // the same in every process that opens this device
    char cache_directory[PATH_MAX]; // empty for no cache
    records records;
};

struct assay_buffer {
    assay_device *device;
    atomic_int references;
    uint64_t address; // on the CPU, the pointer
    size_t bytes;
    bool owned, read_only;
    struct {
        void *data;
        size_t offset, bytes;
        bool writable;
    } mapping;
    void *handle; // the back end's, where an address is not enough
    // A device may drop a write outside the range that a kernel is bound to. The checker wants to
    // see it, so it asks for that range to reach this many bytes beyond each tensor.
    int64_t guard_bytes;
};

// One recorded op, or one part of an op that was lowered.
typedef struct step {
    problem problem;
    const variant *variant;
    bool begins_stage;
    bool is_watched;        // the plan is its variant's `watched`
    int64_t scratch_offset; // 0 unless it is a user's kernel
    plan plan;              // last, for plan_used_bytes
} step;

typedef enum launch_mode {
    LAUNCH_REPLAYED, // prepared once to be submitted often: a graph, whose kernels may overlap
    LAUNCH_DIRECT,   // one launch after another, each waiting for the last to end
} launch_mode;

// Steps to be run in order. All of it outlives the back end's `prepared`.
typedef struct program {
    assay_device *device;
    const step *steps;
    int step_count;
    int stage_count; // of steps that begin one
    launch_mode mode;
    assay_buffer *scratch; // NULL if no step needs any
    assay_buffer *clamped; // an i32 that kernels set to 1; NULL if no step's op `may_clamp`
    void *prepared;
} program;

// Kernels with which the checker and the benchmark exercise the device itself. Each is a variant of
// an op with a source and a target, both plain memory.
typedef enum probe {
    PROBE_EMPTY,       // does nothing, after waiting for the kernel before it
    PROBE_READ,        // reads all of the source as fast as it can
    PROBE_F32_RATE,    // does the plan's `probe_flops` of float32 arithmetic
    PROBE_TENSOR_RATE, // the same on tensor cores; refuses if there are none
    PROBE_INT8_RATE,   // the same in products of int8, or refuses; only where kernels use those
    PROBE_DIRTY,       // leaves NaNs in all shared memory
    PROBE_LATE_COPY,   // lets the next kernel start early, and only then copies source to target
    PROBE_COUNT,
} probe;

enum { PROBE_SOURCE, PROBE_TARGET };

typedef struct device_clocks {
    int core_mhz, memory_mhz; // 0 if unknown
} device_clocks;

struct backend {
    const char *name;
    bool uses_host_memory;    // a buffer's address is a pointer that the host can follow
    const language *language; // of users' kernels; NULL if it takes none

    // Reports each device, or one entry that says why there is none.
    void (*list)(assay_device_visitor *visit, void *user);

    // Fills in the device's state, info, capabilities and identity. `close` follows even a failure.
    assay_status (*open)(assay_device *device, int index, const assay_device_options *options,
                         assay_error *error);
    void (*close)(assay_device *device);
    device_clocks (*read_clocks)(assay_device *device);
    uint64_t (*free_bytes)(assay_device *device);             // NULL if no driver says
    void (*adopt_stream)(assay_device *device, void *stream); // NULL if it has no streams
    // Waits for every stream of the process, other libraries' too. NULL likewise.
    assay_status (*drain)(assay_device *device, assay_error *error);

    // `allocate` sets the address; `adopt`, which may be NULL, checks one that the caller gave.
    // Ranges are validated.
    assay_status (*allocate)(assay_buffer *buffer, assay_error *error);
    assay_status (*adopt)(assay_buffer *buffer, assay_error *error);
    void (*release)(assay_buffer *buffer);
    assay_status (*write)(assay_buffer *buffer, size_t offset, const void *data, size_t bytes,
                          assay_error *error);
    assay_status (*read)(assay_buffer *buffer, size_t offset, void *data, size_t bytes,
                         assay_error *error);
    assay_status (*copy)(assay_buffer *buffer, size_t to, size_t from, size_t bytes,
                         assay_error *error);

    // For a GPU that shares the host's memory; otherwise NULL. `wrap` gives a handle, which is to
    // be released, to read-only pages at the buffer's address. `settle` waits for all that was
    // submitted, after which the host may follow any address.
    assay_status (*wrap)(assay_buffer *buffer, assay_error *error);
    assay_status (*settle)(assay_device *device, assay_error *error);

    // `discard` follows even a failed `prepare`. If `times_us` is not NULL, `wait` fills it with
    // the time of the whole program, then that of each stage.
    assay_status (*prepare)(program *program, assay_error *error);
    assay_status (*submit)(program *program, assay_error *error);
    assay_status (*wait)(program *program, double *times_us, assay_error *error);
    void (*discard)(program *program);

    // Reads a program's `clamped`, after a wait, where that can beat `read`. May be NULL.
    assay_status (*read_flag)(program *program, int32_t *flag, assay_error *error);

    // Adds what only the device or the compiled kernel can tell. May be NULL.
    assay_status (*describe)(assay_device *device, const step *step, const dispatch *dispatch,
                             assay_dispatch_info *info, assay_error *error);

    // Appends the source that a dispatch is compiled from. NULL if kernels are not compiled.
    void (*emit)(const assay_device *device, const step *step, const dispatch *dispatch,
                 text *source);

    // For kernels that are checked on the user's device before their first use; otherwise NULL.
    // `distrust` gives why a plan may not be chosen, which lasts as long as the device, or NULL.
    // `vouch` fails if the device should not be the default.
    const char *(*distrust)(const assay_device *device, const variant *variant,
                            const problem *problem, const plan *plan);
    assay_status (*vouch)(assay_device *device, assay_error *error);

    const variant *variants[OP_END]; // for each op, best first; the last takes any valid call
    const variant *probes;           // PROBE_COUNT of them; one that it lacks has no `plan`
};

// A back end lists its ops once, in its ops.h, as rows of X(kind, variants). These two are for X.
#define DECLARE_VARIANTS(kind, variants) extern const variant variants[]; // NOLINT(*-parentheses)
#define ENTER_VARIANTS(kind, variants) [kind] = (variants),

// Best first, then NULL.
extern const backend *const backends[];

// For a back end's `list` and `open`: an entry with its names filled in. `index` < 0 for none.
assay_device_info device_info_new(const backend *self, int index);

// An op's variants on a back end; an empty list if it lacks the op.
const variant *backend_variants(const backend *self, const op *op);

// Adds the cost of making one kernel ready to the device's profile.
void device_account(assay_device *self, assay_device_profile cost);

// Adds to the device's warning.
void device_warn(assay_device *self, const char *message);

// What has been added since `*seen`, which starts at 0. The device may be NULL.
const char *device_news(const assay_device *self, size_t *seen);

assay_device *device_retain(assay_device *self);
assay_buffer *buffer_retain(assay_buffer *self);

// What an address means on a back end that uses host memory.
static inline void *host_pointer(uint64_t address) {
    return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}
