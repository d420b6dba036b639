// The kernels that a device has loaded. They stay until it closes.
#include <stdlib.h>

#include "backends/cuda/compile_helper.h"
#include "backends/cuda/globals.h"
#include "backends/cuda/hazard.h"
#include "backends/cuda/language/parameters.h"
#include "backends/cuda/resident/chain.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/machine.h"
#include "base/sizes.h"
#include "base/team.h"
#include "runtime/custom.h"

struct loaded_kernel {
    loaded_kernel *next;
    uint64_t key;
    CUmodule module;
    CUfunction function;

    // Of a user's entry. A launcher has a library in place of the rest.
    cuda_parameters parameters;
    cuda_global *globals;
    cubin library;
};

// A kernel on its way from a dispatch to the device.
typedef struct compiled_kernel {
    const dispatch *dispatch;
    uint64_t key;
    text source;      // unless it is a user's
    custom_code code; // ours has only the image
    assay_device_profile cost;
    assay_error error;
} compiled_kernel;

custom_target cuda_custom_target(const assay_device *device) {
    const cuda_device *gpu = device->state;
    return (custom_target){
        .nvrtc = gpu ? &gpu->compiler : NULL,
        .architecture = device->capabilities.architecture,
        .driver_version = gpu ? gpu->driver.version : 0,
        .cache_directory = device->cache_directory,
    };
}

// Touches nothing but `self` and the disk cache, so several may run at once.
static void compile(const assay_device *device, compiled_kernel *self) {
    const cuda_device *gpu = device->state;
    custom_target target = cuda_custom_target(device);
    double start_us = clock_us();
    if (self->dispatch->custom)
        self->error.status =
            cuda_compile_custom(&target, self->dispatch->custom, &self->code, &self->error);
    else
        self->error.status = cuda_compile(&gpu->compiler, self->source.data, target.architecture,
                                          device->cache_directory, &self->code.image, &self->error);
    self->cost.cache_hits = self->code.image.was_cached;
    self->cost.compile_us = clock_us() - start_us;
}

static assay_status find_entry(assay_device *device, const char *entry, loaded_kernel *kernel,
                               assay_error *error) {
    const cuda_driver *driver = &((cuda_device *)device->state)->driver;
    TRY(CUDA_CALL(driver, error, cuModuleGetFunction, &kernel->function, kernel->module, entry));
    // A kernel gets more than 48 KiB of shared memory only if it asks.
    int declared = 0;
    driver->cuFuncGetAttribute(&declared, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel->function);
    return CUDA_CALL(driver, error, cuFuncSetAttribute, kernel->function,
                     CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                     device->capabilities.shared_bytes - declared);
}

static assay_status load_module(assay_device *device, compiled_kernel *compiled,
                                loaded_kernel *kernel, assay_error *error) {
    cuda_device *gpu = device->state;
    if (compiled->error.status != ASSAY_OK)
        return FAIL(error, compiled->error.status, "%s", compiled->error.message);
    const custom_launch *custom = compiled->dispatch->custom;
    cubin *image = &compiled->code.image;
    if (custom)
        kernel->parameters = cuda_read_parameters(custom, image->data, image->bytes);
    if (custom && custom->is_launcher) {
        kernel->library = *image;
        *image = (cubin){0};
        device_account(device, compiled->cost);
        return ASSAY_OK;
    }
    if (!custom && device->capabilities.architecture == 90)
        cubin_mend_hazards(image->data, image->bytes);
    double start_us = clock_us();
    TRY(CUDA_CALL(&gpu->driver, error, cuModuleLoadData, &kernel->module, image->data));
    if (custom)
        TRY(cuda_note_globals(&gpu->driver, gpu->own_stream, kernel->module, image,
                              &kernel->globals, error));
    assay_device_profile cost = compiled->cost;
    cost.pipeline_us = clock_us() - start_us;
    device_account(device, cost);
    const char *entry = custom ? compiled->code.symbol.data : compiled->dispatch->entry;
    return find_entry(device, entry, kernel, error);
}

static void unload(cuda_device *gpu, loaded_kernel *kernel) {
    if (kernel->module)
        gpu->driver.cuModuleUnload(kernel->module);
    cuda_free_globals(kernel->globals);
    free(kernel->library.data);
    free(kernel);
}

static assay_status load(assay_device *device, compiled_kernel *compiled, assay_error *error) {
    cuda_device *gpu = device->state;
    loaded_kernel *kernel = malloc(sizeof *kernel);
    if (!kernel)
        return FAIL_NO_MEMORY(error);
    *kernel = (loaded_kernel){.next = gpu->kernels, .key = compiled->key};
    assay_status status = load_module(device, compiled, kernel, error);
    if (status == ASSAY_OK)
        gpu->kernels = kernel;
    else
        unload(gpu, kernel);
    if (status == ASSAY_ERROR_ARGUMENT) // which names it already
        return status;
    return error_context(error, status, "kernel %s", compiled->dispatch->entry);
}

// The caller holds the lock, as for all below that take missing_kernels.
static const loaded_kernel *find_loaded(const cuda_device *gpu, uint64_t key) {
    const loaded_kernel *kernel = gpu->kernels;
    while (kernel && kernel->key != key)
        kernel = kernel->next;
    return kernel;
}

typedef struct missing_kernels {
    assay_device *device;
    compiled_kernel *kernels;
    int count;
    atomic_int next; // to be compiled
    bool uses_helpers;
} missing_kernels;

// `resident` is the chain whose launch this is, if any.
static assay_status note_if_missing(missing_kernels *self, const dispatch *dispatch,
                                    const resident_chain *resident, assay_error *error) {
    uint64_t key = dispatch_kernel_key(dispatch);
    bool is_known = find_loaded(self->device->state, key);
    for (int i = 0; i < self->count; i++)
        is_known |= self->kernels[i].key == key;
    if (is_known)
        return ASSAY_OK;
    compiled_kernel *kernels = array_grow(self->kernels, self->count, sizeof *kernels);
    if (!kernels)
        return FAIL_NO_MEMORY(error);
    self->kernels = kernels;
    compiled_kernel *fresh = &kernels[self->count++];
    *fresh = (compiled_kernel){.dispatch = dispatch, .key = key};
    double start_us = clock_us();
    if (resident)
        resident_assemble(resident, &fresh->source);
    else if (!dispatch->custom)
        cuda_assemble(dispatch, &fresh->source);
    fresh->cost.source_bytes = (int64_t)fresh->source.length;
    fresh->cost.assemble_us = clock_us() - start_us;
    return fresh->source.failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}

// NVRTC parses one kernel at a time, so those with the most work after that should go first.
static int longest_first(const void *first, const void *second) {
    size_t a = ((const compiled_kernel *)first)->source.length;
    size_t b = ((const compiled_kernel *)second)->source.length;
    return (a < b) - (a > b);
}

static void compile_some(void *context, int member) {
    (void)member;
    missing_kernels *self = context;
    custom_target target = cuda_custom_target(self->device);
    for (int index; (index = self->next++) < self->count;) {
        if (self->uses_helpers && !self->kernels[index].dispatch->custom)
            cuda_await_helper(&target, &self->kernels[index].source);
        compile(self->device, &self->kernels[index]);
    }
}

static assay_status load_missing(missing_kernels *self, assay_error *error) {
    enum { MOST_THREADS = 8 };                     // more would only wait to parse
    enum { MANY_KERNELS = 40, MOST_HELPERS = 32 }; // processes parse at once, but are slow to start
    if (self->count == 0)
        return ASSAY_OK;
    qsort(self->kernels, (size_t)self->count, sizeof *self->kernels, longest_first);
    custom_target target = cuda_custom_target(self->device);
    self->uses_helpers = self->count >= MANY_KERNELS && machine_threads() >= MOST_THREADS &&
                         cuda_has_helpers(&target);
    int64_t members = min_i64(self->count, self->uses_helpers ? MOST_HELPERS : MOST_THREADS);
    team *team;
    TRY(team_new((int)min_i64(members, machine_threads()), &team, error));
    team_run(team, compile_some, self);
    team_free(team);
    for (int i = 0; i < self->count; i++)
        TRY(load(self->device, &self->kernels[i], error));
    return ASSAY_OK;
}

static void free_missing(missing_kernels *self) {
    for (int i = 0; i < self->count; i++) {
        custom_code_free(&self->kernels[i].code);
        text_free(&self->kernels[i].source);
    }
    free(self->kernels);
}

static assay_status load_program(const program *program, const chain_list *chains,
                                 missing_kernels *missing, assay_error *error) {
    for (const step *step = program->steps; step < program->steps + program->step_count; step++) {
        const resident_chain *resident = chain_at(chains, step);
        if (resident) {
            TRY(note_if_missing(missing, &resident->launch, resident, error));
            step += resident->step_count - 1;
            continue;
        }
        for (int i = 0; i < step->plan.dispatch_count; i++)
            TRY(note_if_missing(missing, plan_dispatch(&step->plan, i), NULL, error));
    }
    return load_missing(missing, error);
}

assay_status cuda_load_kernels(const program *program, const chain_list *chains,
                               assay_error *error) {
    cuda_device *gpu = program->device->state;
    missing_kernels missing = {.device = program->device};
    pthread_mutex_lock(&gpu->kernels_lock);
    assay_status status = load_program(program, chains, &missing, error);
    pthread_mutex_unlock(&gpu->kernels_lock);
    free_missing(&missing);
    return status;
}

assay_status cuda_find_kernel(assay_device *device, const dispatch *dispatch, CUfunction *result,
                              assay_error *error) {
    cuda_device *gpu = device->state;
    missing_kernels missing = {.device = device};
    pthread_mutex_lock(&gpu->kernels_lock);
    assay_status status = note_if_missing(&missing, dispatch, NULL, error);
    if (status == ASSAY_OK)
        status = load_missing(&missing, error);
    if (status == ASSAY_OK)
        *result = find_loaded(gpu, dispatch_kernel_key(dispatch))->function;
    pthread_mutex_unlock(&gpu->kernels_lock);
    free_missing(&missing);
    return status;
}

static const loaded_kernel *find_locked(cuda_device *gpu, const dispatch *dispatch) {
    pthread_mutex_lock(&gpu->kernels_lock);
    const loaded_kernel *kernel = find_loaded(gpu, dispatch_kernel_key(dispatch));
    pthread_mutex_unlock(&gpu->kernels_lock);
    return kernel;
}

assay_status cuda_check_arguments(assay_device *device, const dispatch *dispatch,
                                  assay_error *error) {
    return cuda_match_parameters(&find_locked(device->state, dispatch)->parameters,
                                 dispatch->custom, error);
}

const cubin *cuda_find_library(assay_device *device, const dispatch *dispatch) {
    return &find_locked(device->state, dispatch)->library;
}

assay_status cuda_describe(assay_device *device, const dispatch *dispatch,
                           assay_dispatch_info *info, assay_error *error) {
    cuda_device *gpu = cuda_enter(device);
    const cuda_driver *driver = &gpu->driver;
    CUfunction function = NULL;
    assay_status status = cuda_find_kernel(device, dispatch, &function, error);
    if (status == ASSAY_OK && function) { // a launcher has none
        driver->cuDeviceGetAttribute(&info->max_threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
                                     gpu->handle);
        driver->cuDeviceGetAttribute(&info->subgroup_width, CU_DEVICE_ATTRIBUTE_WARP_SIZE,
                                     gpu->handle);
        driver->cuFuncGetAttribute(&info->registers, CU_FUNC_ATTRIBUTE_NUM_REGS, function);
        driver->cuFuncGetAttribute(&info->static_shared_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
                                   function);
    }
    return cuda_leave(gpu, status);
}

assay_status cuda_reset_globals(assay_device *device, const dispatch *dispatch, bool *changed,
                                assay_error *error) {
    cuda_device *gpu = cuda_enter(device);
    const loaded_kernel *kernel = find_locked(gpu, dispatch);
    return cuda_leave(gpu, cuda_restore_globals(&gpu->driver, gpu->stream,
                                                kernel ? kernel->globals : NULL, changed, error));
}

void cuda_unload_kernels(cuda_device *self) {
    while (self->kernels) {
        loaded_kernel *kernel = self->kernels;
        self->kernels = kernel->next;
        unload(self, kernel);
    }
}
