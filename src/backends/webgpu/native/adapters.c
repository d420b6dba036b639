#include "backends/webgpu/native/adapters.h"

#include <stdatomic.h>
#include <stdio.h>

#include "backends/webgpu/native/native.h"
#include "base/machine.h"

// The benchmark reads four times this to empty the caches, which is twice the largest that a GPU
// has.
#define ASSUMED_CACHE_BYTES (64 * MIB)

// A software adapter reads far more slowly than memory delivers, so only the nearest caches count.
#define SOFTWARE_CACHE_BYTES MIB

#ifdef __APPLE__
#define INTERFACES WGPUInstanceBackend_Metal // Vulkan there is a layer over it
#define ADAPTER_NEEDS "a GPU that Metal supports"
#else
#define INTERFACES WGPUInstanceBackend_Primary // OpenGL has the same GPUs, with fewer features
#define ADAPTER_NEEDS "a Vulkan driver and loader (Debian's mesa-vulkan-drivers and libvulkan1)"
#endif

enum { SOFTWARE_RANK = 3 };

// Lower is stronger.
static int rank_of(const wgpu_library *wgpu, WGPUAdapter adapter) {
    WGPUAdapterInfo info = {0};
    wgpu->AdapterGetInfo(adapter, &info);
    WGPUAdapterType type = info.adapterType;
    wgpu->AdapterInfoFreeMembers(info);
    switch (type) {
    case WGPUAdapterType_DiscreteGPU: return 0;
    case WGPUAdapterType_IntegratedGPU: return 1;
    case WGPUAdapterType_CPU: return SOFTWARE_RANK;
    default: return 2;
    }
}

// Equals keep the driver's order, so that an index means the same in every run.
static void sort(adapter_list *self) {
    for (int sorted = 1; sorted < self->count; sorted++) {
        WGPUAdapter next = self->adapters[sorted];
        int rank = rank_of(&self->library, next), place = sorted;
        for (; place > 0 && rank_of(&self->library, self->adapters[place - 1]) > rank; place--)
            self->adapters[place] = self->adapters[place - 1];
        self->adapters[place] = next;
    }
}

// NVIDIA's Vulkan driver is unloaded with its last instance, and after about thirty loads it finds
// no GPU. So one instance that has a GPU lasts as long as the process, as loaded libraries do.
static bool must_outlive_device(const adapter_list *self) {
    static atomic_flag has_one = ATOMIC_FLAG_INIT;
    return rank_of(&self->library, self->adapters[0]) < SOFTWARE_RANK &&
           !atomic_flag_test_and_set(&has_one);
}

assay_status adapters_find(adapter_list *self, assay_error *error) {
    *self = (adapter_list){0};
    const wgpu_library *wgpu = &self->library;
    TRY(wgpu_library_load(&self->library, error));
    WGPUInstanceExtras extras = {.chain.sType = (WGPUSType)WGPUSType_InstanceExtras,
                                 .backends = INTERFACES,
                                 .flags = WGPUInstanceFlag_DiscardHalLabels};
    self->instance = wgpu->CreateInstance(&(WGPUInstanceDescriptor){&extras.chain});
    size_t count = self->instance ? wgpu->InstanceEnumerateAdapters(self->instance, NULL, NULL) : 0;
    if (count == 0)
        return FAIL(error, ASSAY_ERROR_NO_DEVICE,
                    "wgpu-native found no adapter; it needs " ADAPTER_NEEDS);
    if (count > MOST_ADAPTERS)
        return FAIL(error, ASSAY_ERROR_NO_DEVICE, "%zu adapters are more than the %d that fit",
                    count, MOST_ADAPTERS);
    self->count = (int)wgpu->InstanceEnumerateAdapters(self->instance, NULL, self->adapters);
    sort(self);
    self->keeps_instance = self->count > 0 && must_outlive_device(self);
    return ASSAY_OK;
}

void adapters_free(adapter_list *self) {
    while (self->count > 0)
        self->library.AdapterRelease(self->adapters[--self->count]);
    if (self->instance && !self->keeps_instance)
        self->library.InstanceRelease(self->instance);
    self->instance = NULL;
}

static const char *interface_name(WGPUBackendType type) {
    switch (type) {
    case WGPUBackendType_Vulkan: return "Vulkan";
    case WGPUBackendType_Metal: return "Metal";
    case WGPUBackendType_D3D12: return "Direct3D 12";
    default: return "another interface";
    }
}

assay_device_info adapter_describe(const adapter_list *self, int index, const WGPULimits *limits) {
    WGPUAdapterInfo adapter = {0};
    self->library.AdapterGetInfo(self->adapters[index], &adapter);
    assay_device_info info = device_info_new(&webgpu_backend, index);
    snprintf(info.name, sizeof info.name, "%.*s", VIEW_ARGUMENTS(adapter.device));
    // Metal names no driver.
    snprintf(info.details, sizeof info.details, "%s%s%.*s, wgpu-native %s",
             interface_name(adapter.backendType), adapter.description.length ? ", driver " : "",
             VIEW_ARGUMENTS(adapter.description), self->library.version);
    info.is_emulated = adapter.adapterType == WGPUAdapterType_CPU;
    info.is_gpu = !info.is_emulated;
    info.cache_bytes = info.is_emulated ? SOFTWARE_CACHE_BYTES : ASSUMED_CACHE_BYTES;
    // Some drivers put no limit on a buffer at all.
    info.memory_is_unknown = true;
    info.memory_bytes = (uint64_t)machine_memory_bytes();
    if (limits->maxBufferSize < info.memory_bytes)
        info.memory_bytes = limits->maxBufferSize / 16 * 16;
    self->library.AdapterInfoFreeMembers(adapter);
    return info;
}

void webgpu_list(assay_device_visitor *visit, void *user) {
    adapter_list found;
    assay_error error;
    if (adapters_find(&found, &error) != ASSAY_OK) {
        assay_device_info info = webgpu_unavailable(error.message);
        visit(&info, user);
    }
    for (int i = 0; i < found.count; i++) {
        WGPULimits limits = {0};
        found.library.AdapterGetLimits(found.adapters[i], &limits);
        assay_device_info info = adapter_describe(&found, i, &limits);
        visit(&info, user);
    }
    adapters_free(&found);
}
