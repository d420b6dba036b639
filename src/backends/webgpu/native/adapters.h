// The adapters that wgpu-native finds, strongest first.
#pragma once

#include "backends/webgpu/native/library.h"
#include "backends/webgpu/webgpu.h"

enum { MOST_ADAPTERS = 32 };

typedef struct adapter_list {
    wgpu_library library;
    WGPUInstance instance;
    bool keeps_instance; // even once it is freed
    int count;
    WGPUAdapter adapters[MOST_ADAPTERS];
} adapter_list;

// Fails if there is none. Free the list even then.
assay_status adapters_find(adapter_list *self, assay_error *error);
void adapters_free(adapter_list *self);

// Describes an adapter when it is held to `limits`, which are its own or fewer.
assay_device_info adapter_describe(const adapter_list *self, int index, const WGPULimits *limits);
