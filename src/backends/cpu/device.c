// The host as a device. Its buffers are plain memory.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "backends/cpu/cpu.h"
#include "base/machine.h"

// Small buffers are aligned as a GPU's are, so that an offset means the same on both.
enum { SMALL_ALIGNMENT = 256, HUGE_PAGE_BYTES = 2 * MIB };

static int default_threads(void) {
    return (int)min_i64(machine_threads(), TEAM_MAX_SIZE);
}

static assay_device_info describe(int threads) {
    assay_device_info info = device_info_new(&cpu_backend, 0);
    machine_processor_name(info.name, sizeof info.name);
    snprintf(info.details, sizeof info.details, "%s", cpu_detect_levels(&(capabilities){0}));
    info.compute_units = threads;
    info.is_cpu = true;
    info.memory_bytes = (uint64_t)machine_memory_bytes();
    info.cache_bytes = (uint64_t)machine_cache_bytes();
    return info;
}

static void list_devices(assay_device_visitor *visit, void *user) {
    assay_device_info info = describe(default_threads());
    visit(&info, user);
}

// The size is exact, so that a sanitizer sees the first byte past it. NULL on failure.
static void *allocate_memory(size_t bytes) {
    bool large = bytes >= HUGE_PAGE_BYTES;
    void *memory;
    if (posix_memalign(&memory, large ? HUGE_PAGE_BYTES : SMALL_ALIGNMENT, bytes) != 0)
        return NULL;
#ifdef MADV_HUGEPAGE
    if (large) // prefetchers stop at the end of a page; a refusal costs only that speed
        madvise(memory, bytes - bytes % HUGE_PAGE_BYTES, MADV_HUGEPAGE);
#endif
    return memory;
}

static assay_status open_device(assay_device *device, int index,
                                const assay_device_options *options, assay_error *error) {
    if (index != 0)
        return FAIL(error, ASSAY_ERROR_NO_DEVICE, "no device cpu:%d; there is only cpu:0", index);
    if (options->threads < 0 || options->threads > TEAM_MAX_SIZE)
        return FAIL(error, ASSAY_ERROR_ARGUMENT, "threads is %d, but must be from 0 to %d",
                    options->threads, TEAM_MAX_SIZE);
    int threads = options->threads ? options->threads : default_threads();
    device->info = describe(threads);
    capabilities *able = &device->capabilities;
    *able = (capabilities){.compute_units = threads, .shared_bytes = CPU_WORKSPACE_BYTES};
    cpu_detect_levels(able);
    able->packing = able->simd ? PACKING_PANELS : PACKING_NONE;
    snprintf(device->identity, sizeof device->identity, "cpu");

    cpu_device *self = device->state = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY(error);
    self->workspaces = allocate_memory((size_t)(threads * CPU_WORKSPACE_BYTES));
    if (!self->workspaces)
        return FAIL_NO_MEMORY(error);
    return team_new(threads, &self->team, error);
}

static void close_device(assay_device *device) {
    cpu_device *self = device->state;
    if (!self)
        return;
    team_free(self->team);
    free(self->workspaces);
    free(self);
}

static device_clocks read_clocks(assay_device *device) {
    (void)device;
    return (device_clocks){.core_mhz = machine_clock_mhz()};
}

static assay_status allocate_buffer(assay_buffer *buffer, assay_error *error) {
    buffer->address = (uintptr_t)allocate_memory(buffer->bytes);
    if (!buffer->address)
        return FAIL(error, ASSAY_ERROR_MEMORY, "out of host memory for a buffer of %s",
                    bytes_in_words((double)buffer->bytes).string);
    return ASSAY_OK;
}

static assay_status adopt_buffer(assay_buffer *buffer, assay_error *error) {
    if (!range_fits(buffer->address, buffer->bytes, UINTPTR_MAX))
        return FAIL(error, ASSAY_ERROR_ARGUMENT, "the memory runs past the last address");
    return ASSAY_OK;
}

static void release_buffer(assay_buffer *buffer) {
    free(host_pointer(buffer->address));
}

// These use memmove because `data` may lie in the buffer itself, if that is mapped or adopted.
static assay_status write_buffer(assay_buffer *buffer, size_t offset, const void *data,
                                 size_t bytes, assay_error *error) {
    (void)error;
    memmove(host_pointer(buffer->address + offset), data, bytes);
    return ASSAY_OK;
}

static assay_status read_buffer(assay_buffer *buffer, size_t offset, void *data, size_t bytes,
                                assay_error *error) {
    (void)error;
    memmove(data, host_pointer(buffer->address + offset), bytes);
    return ASSAY_OK;
}

static assay_status copy_buffer(assay_buffer *buffer, size_t to, size_t from, size_t bytes,
                                assay_error *error) {
    return write_buffer(buffer, to, host_pointer(buffer->address + from), bytes, error);
}

// A group is one thread's work, unless the dispatch asks for the whole team.
static assay_status describe_dispatch(assay_device *device, const step *step,
                                      const dispatch *dispatch, assay_dispatch_info *info,
                                      assay_error *error) {
    (void)step, (void)error;
    info->max_threads = device->info.compute_units;
    info->threads = dispatch->threads > 1 ? info->max_threads : 1;
    info->subgroup_width = 1;
    return ASSAY_OK;
}

const backend cpu_backend = {
    .name = "cpu",
    .uses_host_memory = true,
    .list = list_devices,
    .open = open_device,
    .close = close_device,
    .read_clocks = read_clocks,
    .allocate = allocate_buffer,
    .adopt = adopt_buffer,
    .release = release_buffer,
    .write = write_buffer,
    .read = read_buffer,
    .copy = copy_buffer,
    .prepare = cpu_prepare,
    .submit = cpu_submit,
    .wait = cpu_wait,
    .discard = cpu_discard,
    .describe = describe_dispatch,
    .variants = {CPU_OPS(ENTER_VARIANTS)},
    .probes = cpu_probes,
};
