// wgpu-native, loaded at run time. Its structs change between major versions, so only the one that
// this was compiled against will do.
#pragma once

#include <wgpu.h>

#include "base/error.h"

// clang-format off
#define WGPU_FUNCTIONS(X)                                                                          \
    X(CreateInstance) X(InstanceEnumerateAdapters) X(InstanceRelease)                              \
    X(AdapterGetInfo) X(AdapterInfoFreeMembers) X(AdapterGetLimits) X(AdapterHasFeature)           \
    X(AdapterRequestDevice) X(AdapterRelease)                                                      \
    X(DeviceGetLimits) X(DeviceGetQueue) X(DevicePoll) X(DeviceRelease)                            \
    X(QueueWriteBuffer) X(QueueSubmitForIndex) X(QueueGetTimestampPeriod) X(QueueRelease)          \
    X(DeviceCreateBuffer) X(BufferMapAsync) X(BufferGetConstMappedRange) X(BufferUnmap)            \
    X(BufferRelease)                                                                               \
    X(DeviceCreateShaderModule) X(ShaderModuleRelease)                                             \
    X(DeviceCreateBindGroupLayout) X(BindGroupLayoutRelease)                                       \
    X(DeviceCreatePipelineLayout) X(PipelineLayoutRelease)                                         \
    X(DeviceCreateComputePipeline) X(ComputePipelineRelease)                                       \
    X(DeviceCreateBindGroup) X(BindGroupRelease) X(DeviceCreateQuerySet) X(QuerySetRelease)        \
    X(DeviceCreateCommandEncoder) X(CommandEncoderCopyBufferToBuffer)                              \
    X(CommandEncoderResolveQuerySet) X(CommandEncoderBeginComputePass) X(CommandEncoderFinish)     \
    X(CommandEncoderRelease) X(CommandBufferRelease)                                               \
    X(ComputePassEncoderSetPipeline) X(ComputePassEncoderSetBindGroup)                             \
    X(ComputePassEncoderDispatchWorkgroups) X(ComputePassEncoderEnd) X(ComputePassEncoderRelease)
// clang-format on

typedef struct wgpu_library {
#define MEMBER(name) __typeof__(wgpu##name) *(name);
    WGPU_FUNCTIONS(MEMBER)
#undef MEMBER
    char version[16]; // "27.0.4"
} wgpu_library;

assay_status wgpu_library_load(wgpu_library *self, assay_error *error);

static inline WGPUStringView string_view(const char *string) {
    return (WGPUStringView){string, WGPU_STRLEN};
}

// The arguments of "%.*s" for a view that wgpu-native gave.
#define VIEW_ARGUMENTS(view)                                                                       \
    ((view).data ? (int)(view).length : 0), ((view).data ? (view).data : "")
