#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "backends/metal/host/host.h"
#include "base/machine.h"
#include "base/sizes.h"

// Metal tells neither of these. They are those of a Max, so that plans fill one and the benchmark
// gets past its cache.
enum { GUESSED_CORES = 40, GUESSED_CACHE_MIB = 96 };
enum { SIMULATED_CORES = 2 };

capabilities metal_capabilities(int language_version, int compute_units) {
    return (capabilities){.compute_units = compute_units,
                          .architecture = language_version,
                          .shared_bytes = THREADGROUP_BYTES};
}

static int newest_language(id handle, id process) {
    static const struct {
        ns_uint macos;
        int language;
    } versions[] = {{26, MSL_TENSORS}, {15, 32}, {14, MSL_BFLOAT}, {13, MSL_OLDEST}};
    for (int i = 0; i < COUNT_OF(versions); i++)
        if (send_system_is_at_least(process, (ns_version){.major = versions[i].macos}) &&
            (versions[i].language < MSL_TENSORS || send_supports_family(handle, MTL_FAMILY_METAL4)))
            return versions[i].language;
    return 0;
}

// Describes a GPU as far as it can, and fails if it cannot be used.
static assay_status inspect(id handle, assay_device_info *info, capabilities *abilities,
                            assay_error *error) {
    id process = send_process_info(objc.find_class("NSProcessInfo"));
    int version = newest_language(handle, process);
    snprintf(info->name, sizeof info->name, "%s", ns_text(send_name(handle)));
    if (!send_supports_family(handle, MTL_FAMILY_APPLE7))
        return FAIL(error, ASSAY_ERROR_NO_DEVICE, "the kernels need an M1 or later");
    if (!version)
        return FAIL(error, ASSAY_ERROR_NO_DEVICE, "the kernels need macOS 13 or later");
    info->is_emulated = !objc_is_mac();
    info->is_gpu = !info->is_emulated;
    info->memory_bytes = send_working_set_bytes(handle);
    info->cache_bytes = (uint64_t)(info->is_gpu ? GUESSED_CACHE_MIB * MIB : machine_cache_bytes());
    snprintf(info->details, sizeof info->details, "MSL %d.%d, %s%s", version / 10, version % 10,
             info->is_gpu ? "macOS " : "", ns_text(send_system_version(process)));
    *abilities = metal_capabilities(version, info->is_gpu ? GUESSED_CORES : SIMULATED_CORES);
    abilities->is_emulated = info->is_emulated;
    abilities->is_simulated = objc.declare != NULL;
    return ASSAY_OK;
}

static void report_none(const char *reason, assay_device_visitor *visit, void *user) {
    assay_device_info info = device_info_new(&metal_backend, -1);
    string_append(info.unavailable, sizeof info.unavailable, "%s", reason);
    visit(&info, user);
}

// Describes GPU `index`, and gives how many there are.
static int describe_gpu(int index, assay_device_info *info) {
    void *pool = objc.push_pool();
    id all = objc.copy_devices();
    int count = (int)send_count(all);
    assay_error error;
    *info = device_info_new(&metal_backend, index);
    if (index < count &&
        inspect(send_object_at(all, (ns_uint)index), info, &(capabilities){0}, &error) != ASSAY_OK)
        string_append(info->unavailable, sizeof info->unavailable, "%s", error.message);
    send_release(all);
    objc.pop_pool(pool);
    return count;
}

static void list(assay_device_visitor *visit, void *user) {
    assay_error error = {.message = "this is not a Mac; `--device metal` names the simulator"};
    if (!objc_is_mac() || objc_load(&error) != ASSAY_OK) {
        report_none(error.message, visit, user);
        return;
    }
    int index = 0;
    for (assay_device_info info; index < describe_gpu(index, &info); index++)
        visit(&info, user);
    if (index == 0)
        report_none("Metal found no GPU", visit, user);
}

static assay_status connect_gpu(metal_device *self, int index, assay_error *error) {
    assay_device *device = self->owner;
    id all = objc.copy_devices();
    int count = (int)send_count(all);
    if (index < count)
        self->handle = send_retain(send_object_at(all, (ns_uint)index));
    send_release(all);
    if (count == 0)
        return FAIL(error, ASSAY_ERROR_NO_DEVICE, "Metal found no GPU");
    if (index >= count)
        return FAIL(error, ASSAY_ERROR_NO_DEVICE, "no device metal:%d; the last is metal:%d", index,
                    count - 1);
    device->info = device_info_new(&metal_backend, index);
    assay_status status = inspect(self->handle, &device->info, &device->capabilities, error);
    TRY(error_context(error, status, "%s", device->info.id));
    snprintf(device->identity, sizeof device->identity, "metal-%" PRIx64,
             send_registry_id(self->handle));
    if (objc.use_cache)
        objc.use_cache(self->handle, device->cache_directory);
    self->most_buffer_bytes = send_most_buffer_bytes(self->handle);
    self->queue = send_new_queue(self->handle);
    if (!self->queue)
        return FAIL(error, ASSAY_ERROR_DEVICE, "Metal gave no command queue");
    return metal_new_buffer(self, 16, &self->nothing, error);
}

static assay_status open_device(assay_device *device, int index,
                                const assay_device_options *options, assay_error *error) {
    (void)options;
    TRY(objc_load(error));
    metal_device *self = device->state = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY(error);
    self->owner = device;
    pthread_mutex_init(&self->queue_lock, NULL);
    pthread_mutex_init(&self->pipelines_lock, NULL);
    pthread_mutex_init(&self->verdicts_lock, NULL);
    void *pool = objc.push_pool();
    return metal_leave(pool, connect_gpu(self, index, error));
}

// Nothing is in flight, since every batch waits before it lets go of the device.
static void close_device(assay_device *device) {
    metal_device *self = device->state;
    if (!self)
        return;
    void *pool = objc.push_pool();
    metal_free_verdicts(self);
    metal_free_pipelines(self);
    send_release(self->nothing);
    send_release(self->queue);
    send_release(self->handle);
    objc.pop_pool(pool);
    pthread_mutex_destroy(&self->queue_lock);
    pthread_mutex_destroy(&self->pipelines_lock);
    pthread_mutex_destroy(&self->verdicts_lock);
    free(self);
}

static device_clocks read_clocks(assay_device *device) {
    (void)device;
    return (device_clocks){0}; // Metal does not say
}

static assay_status describe(assay_device *device, const step *step, const dispatch *dispatch,
                             assay_dispatch_info *info, assay_error *error) {
    (void)step;
    const metal_pipeline *pipeline;
    TRY(metal_find_pipeline(device->state, dispatch, &pipeline, error));
    info->max_threads = pipeline->most_threads;
    info->subgroup_width = pipeline->simd_width;
    info->static_shared_bytes = pipeline->threadgroup_bytes;
    return ASSAY_OK;
}

static void emit(const assay_device *device, const step *step, const dispatch *dispatch,
                 text *out) {
    (void)step;
    metal_source source;
    assay_error error;
    assay_status status =
        metal_assemble(dispatch, device->capabilities.architecture, &source, &error);
    text_add(out, "%s\n", status == ASSAY_OK ? text_string(&source.code) : error.message);
    text_free(&source.code);
}

const backend metal_backend = {
    .name = "metal",
    .language = &metal_language,
    .list = list,
    .open = open_device,
    .close = close_device,
    .read_clocks = read_clocks,
    .allocate = metal_allocate,
    .wrap = metal_wrap,
    .release = metal_release,
    .write = metal_write,
    .read = metal_read,
    .copy = metal_copy,
    .settle = metal_settle,
    .prepare = metal_prepare,
    .submit = metal_submit,
    .wait = metal_wait,
    .discard = metal_discard,
    .describe = describe,
    .emit = emit,
    .distrust = metal_distrust,
    .vouch = metal_vouch,
    .variants = {METAL_OPS(ENTER_VARIANTS)},
    .probes = metal_probes,
};
