// Running entries that are host functions. docs/timing.md#launchers has the method.
//
// Such a function may use any stream, so its work is fenced by events of the whole context. It may
// also keep the addresses of its first call, as in a TMA descriptor, so each set of arguments gets
// a copy of the library of its own.
#include "backends/cuda/launcher.h"

#include <stdlib.h>
#include <time.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/library.h"
#include "base/sizes.h"
#include "formats/format.h"
#include "runtime/custom.h"

typedef struct instance {
    struct instance *next;
    uint64_t key;
    const variant *owner;
    launcher_library library;
} instance;

struct cuda_launchers {
    // Both are NULL before CUDA 12.5, where the host waits for the context instead.
    CUresult (*record_context)(CUcontext, CUevent), (*hold_context)(CUcontext, CUevent);
    CUresult (*synchronize)(void), (*call_host)(CUstream, void (*)(void *), void *);
    CUresult (*fill)(CUdeviceptr, unsigned char, size_t, CUstream);
    CUevent fence;
    atomic_bool is_queued; // all of the program that is being submitted
    instance *instances;
};

static bool is_launcher(const dispatch *dispatch) {
    return dispatch->custom && dispatch->custom->is_launcher;
}

static bool is_timed(const program *program) {
    return program->stage_count > 0;
}

// NOLINTBEGIN(bugprone-macro-parentheses): they are being declared
#define FOR_EACH_LAUNCHER(program, at, index)                                                      \
    for (const step *at = (program)->steps; at < (program)->steps + (program)->step_count; at++)   \
        for (int index = 0; index < at->plan.dispatch_count; index++)                              \
            if (is_launcher(plan_dispatch(&at->plan, index)))
// NOLINTEND(bugprone-macro-parentheses)

bool cuda_has_launchers(const program *program) {
    FOR_EACH_LAUNCHER (program, step, i)
        return true;
    return false;
}

static assay_status start(cuda_device *gpu, assay_error *error) {
    static const library_symbol needed[] = {
        {"cuCtxSynchronize", offsetof(cuda_launchers, synchronize)},
        {"cuLaunchHostFunc", offsetof(cuda_launchers, call_host)},
        {"cuMemsetD8Async", offsetof(cuda_launchers, fill)},
    };
    static const library_symbol recent[] = {
        {"cuCtxRecordEvent", offsetof(cuda_launchers, record_context)},
        {"cuCtxWaitEvent", offsetof(cuda_launchers, hold_context)},
    };
    if (gpu->launchers)
        return ASSAY_OK;
    cuda_launchers fresh = {0};
    TRY(library_load("libcuda.so.1", needed, COUNT_OF(needed), &fresh, error));
    library_load("libcuda.so.1", recent, COUNT_OF(recent), &fresh, NULL);
    TRY(CUDA_CALL(&gpu->driver, error, cuEventCreate, &fresh.fence, CU_EVENT_DISABLE_TIMING));
    gpu->launchers = malloc(sizeof fresh);
    if (!gpu->launchers)
        return FAIL_NO_MEMORY(error);
    memcpy(gpu->launchers, &fresh, sizeof fresh);
    return ASSAY_OK;
}

static assay_status synchronize(const cuda_device *gpu, assay_error *error) {
    return cuda_status(&gpu->driver, gpu->launchers->synchronize(), "cuCtxSynchronize", error);
}

// No work that follows, on any stream, starts until all work so far has ended.
static assay_status fence(const cuda_device *gpu, assay_error *error) {
    const cuda_launchers *self = gpu->launchers;
    if (!self->hold_context)
        return synchronize(gpu, error);
    TRY(cuda_status(&gpu->driver, self->record_context(gpu->context, self->fence),
                    "cuCtxRecordEvent", error));
    return cuda_status(&gpu->driver, self->hold_context(gpu->context, self->fence),
                       "cuCtxWaitEvent", error);
}

// ---- Warming up ----
//
// A first call may allocate, load and build tables, which is not the time that is wanted. It gets
// other floats than those that are timed, so that nothing which it keeps can be of use with those.

// Puts a modest number in place of each float that the entry is given.
static assay_status call_on_other_values(const cuda_device *gpu, const custom_launch *launch,
                                         const launcher_library *library,
                                         const custom_pointers *arguments, assay_error *error) {
    const uint8_t modest = 0x3c; // in every type
    for (int i = 0; i < launch->argument_count; i++) {
        const custom_argument *next = &launch->arguments[i];
        if (next->home == CUSTOM_OPERAND && !next->holds_integers)
            TRY(cuda_status(&gpu->driver,
                            gpu->launchers->fill(arguments->addresses[i], modest,
                                                 (size_t)next->bytes, gpu->own_stream),
                            "cuMemsetD8Async", error));
    }
    TRY(synchronize(gpu, error));
    TRY(launcher_library_call(library, arguments->pointers, error));
    return synchronize(gpu, error);
}

// Copies all of its tensors to `room`, or back.
static assay_status copy_tensors(const cuda_device *gpu, const custom_launch *launch,
                                 const custom_pointers *arguments, CUdeviceptr room, bool back,
                                 assay_error *error) {
    for (int i = 0; i < launch->argument_count; i++) {
        const custom_argument *next = &launch->arguments[i];
        if (next->home == CUSTOM_VALUES)
            continue;
        CUdeviceptr own = arguments->addresses[i];
        TRY(CUDA_CALL(&gpu->driver, error, cuMemcpyDtoDAsync, back ? own : room, back ? room : own,
                      (size_t)next->bytes, gpu->own_stream));
        room += (uint64_t)next->bytes;
    }
    return ASSAY_OK;
}

static assay_status warm_up_in(const cuda_device *gpu, const custom_launch *launch,
                               launcher_library *library, const custom_pointers *arguments,
                               CUdeviceptr room, assay_error *error) {
    TRY(synchronize(gpu, error));
    TRY(copy_tensors(gpu, launch, arguments, room, false, error));
    TRY(call_on_other_values(gpu, launch, library, arguments, error));
    TRY(copy_tensors(gpu, launch, arguments, room, true, error));
    TRY(launcher_library_save(library, &gpu->driver, gpu->own_stream, error));
    return synchronize(gpu, error);
}

static assay_status warm_up(const cuda_device *gpu, const custom_launch *launch,
                            launcher_library *library, const custom_pointers *arguments,
                            assay_error *error) {
    size_t bytes = 1;
    for (int i = 0; i < launch->argument_count; i++)
        bytes += (size_t)launch->arguments[i].bytes;
    CUdeviceptr room;
    TRY(CUDA_CALL(&gpu->driver, error, cuMemAlloc, &room, bytes));
    assay_status status = warm_up_in(gpu, launch, library, arguments, room, error);
    gpu->driver.cuMemFree(room);
    return status;
}

// ---- Instances ----

static void unload_all_but(cuda_device *gpu, const variant *kept) {
    for (instance **link = &gpu->launchers->instances; *link;) {
        instance *next = *link;
        if (next->owner == kept) {
            link = &next->next;
            continue;
        }
        *link = next->next;
        gpu->launchers->synchronize();
        launcher_library_close(&next->library, &gpu->driver);
        free(next);
    }
}

static uint64_t key_of(const program *program, const custom_launch *launch,
                       const custom_pointers *arguments) {
    uint64_t key = random_at(launch->key, is_timed(program));
    key = hash_bytes(key, launch->values, (size_t)launch->value_bytes);
    for (int i = 0; i < launch->argument_count; i++)
        key = random_at(key, arguments->addresses[i]);
    return key;
}

static assay_status open_library(const program *program, const dispatch *dispatch,
                                 const custom_pointers *arguments, launcher_library *library,
                                 assay_error *error) {
    const cubin *image = cuda_find_library(program->device, dispatch);
    assay_status status = launcher_library_open(library, image, error);
    if (status == ASSAY_OK && is_timed(program))
        status = warm_up(program->device->state, dispatch->custom, library, arguments, error);
    return error_context(error, status, "%s", dispatch->entry);
}

// Only the instances of one case are kept.
static assay_status find_library(const program *program, const step *step, const dispatch *dispatch,
                                 custom_pointers *arguments, const launcher_library **result,
                                 assay_error *error) {
    cuda_device *gpu = program->device->state;
    TRY(start(gpu, error));
    cuda_point_to_arguments(program, step, dispatch->custom, arguments);
    unload_all_but(gpu, step->variant);
    uint64_t key = key_of(program, dispatch->custom, arguments);
    for (const instance *next = gpu->launchers->instances; next; next = next->next) {
        *result = &next->library;
        if (next->key == key)
            return ASSAY_OK;
    }
    instance *fresh = calloc(1, sizeof *fresh);
    if (!fresh)
        return FAIL_NO_MEMORY(error);
    fresh->next = gpu->launchers->instances;
    gpu->launchers->instances = fresh; // with no owner unless it opens
    TRY(open_library(program, dispatch, arguments, &fresh->library, error));
    fresh->key = key;
    fresh->owner = step->variant;
    *result = &fresh->library;
    return ASSAY_OK;
}

void cuda_unload_launchers(cuda_device *self) {
    if (!self->launchers)
        return;
    static const variant none;
    unload_all_but(self, &none);
    self->driver.cuEventDestroy(self->launchers->fence);
    free(self->launchers);
}

// ---- Programs ----

assay_status cuda_prepare_launchers(const program *program, assay_error *error) {
    custom_pointers arguments;
    const launcher_library *library;
    FOR_EACH_LAUNCHER (program, step, i)
        TRY(find_library(program, step, plan_dispatch(&step->plan, i), &arguments, &library,
                         error));
    return ASSAY_OK;
}

// Holds the stream while the host fills it, so that the device does not then wait for the host. A
// launcher that itself waits for the device never gets that far.
static void await_queue(void *user) {
    const double most_us = 3000;
    const cuda_launchers *self = user;
    for (double start_us = clock_us(); !self->is_queued && clock_us() - start_us < most_us;) {
    }
}

assay_status cuda_begin_launchers(const program *program, CUstream stream, assay_error *error) {
    const cuda_device *gpu = program->device->state;
    if (!is_timed(program))
        return ASSAY_OK;
    custom_pointers arguments;
    const launcher_library *library;
    FOR_EACH_LAUNCHER (program, step, i) {
        TRY(find_library(program, step, plan_dispatch(&step->plan, i), &arguments, &library,
                         error));
        TRY(launcher_library_restore(library, &gpu->driver, stream, error));
    }
    cuda_launchers *self = gpu->launchers;
    self->is_queued = false;
    if (!self->hold_context)
        return ASSAY_OK;
    return cuda_status(&gpu->driver, self->call_host(stream, await_queue, self), "cuLaunchHostFunc",
                       error);
}

void cuda_end_launchers(const program *program) {
    ((cuda_device *)program->device->state)->launchers->is_queued = true;
}

// Whether `later`, which may be past the last, is one more call of the same lone launcher.
static bool repeats(const program *program, const step *later) {
    return later > program->steps && later < program->steps + program->step_count &&
           !later->begins_stage && later->variant == later[-1].variant &&
           later->plan.dispatch_count == 1;
}

// The calls of a launcher that makes no stream are in order as it is, and a fence takes time.
assay_status cuda_call_launcher(const program *program, const step *step, const dispatch *dispatch,
                                assay_error *error) {
    const cuda_device *gpu = program->device->state;
    custom_pointers arguments;
    const launcher_library *library;
    TRY(find_library(program, step, dispatch, &arguments, &library, error));
    if (!repeats(program, step))
        TRY(fence(gpu, error));
    TRY(error_context(error, launcher_library_call(library, arguments.pointers, error), "%s",
                      dispatch->entry));
    return repeats(program, step + 1) && !library->may_make_streams ? ASSAY_OK : fence(gpu, error);
}
