#include <unistd.h>

#include "backends/webgpu/language/wgsl.h"
#include "backends/webgpu/source.h"

#ifdef ASSAY_HAS_WEBGPU
#include "backends/webgpu/native/native.h"
#else
#define NOT_BUILT                                                                                  \
    "this build found no wgpu-native headers (webgpu.h and wgpu.h); run scripts/setup.sh gpu in "  \
    "its source, then build again"

static void webgpu_list(assay_device_visitor *visit, void *user) {
    assay_device_info info = webgpu_unavailable(NOT_BUILT);
    visit(&info, user);
}

static assay_status webgpu_open(assay_device *device, int index,
                                const assay_device_options *options, assay_error *error) {
    (void)device, (void)index, (void)options;
    return FAIL(error, ASSAY_ERROR_NO_DEVICE, NOT_BUILT);
}

static void webgpu_close(assay_device *device) {
    (void)device;
}
#endif

assay_device_info webgpu_unavailable(const char *reason) {
    assay_device_info info = device_info_new(&webgpu_backend, -1);
    string_append(info.unavailable, sizeof info.unavailable, "%s", reason);
#ifdef __APPLE__
    info.is_gpu = true;
#else
    info.is_gpu = access("/dev/dri/renderD128", F_OK) == 0;
#endif
    string_append(info.name, sizeof info.name, "%s", info.is_gpu ? "A GPU" : "");
    return info;
}

static device_clocks read_clocks(assay_device *device) {
    (void)device;
    return (device_clocks){0}; // WebGPU does not say
}

static void emit(const assay_device *device, const step *step, const dispatch *dispatch,
                 text *source) {
    if (dispatch->custom) {
        text_add(source, "%s\n", text_string(&dispatch->custom->source->text));
        return;
    }
    kernel_call call;
    kernel_call_new(&call, &device->capabilities, step, dispatch);
    expansion expanded = {0};
    assay_error error;
    bool whole = kernel_source(&call, &expanded, &error) == ASSAY_OK;
    text_add(source, "%s\n", whole ? text_string(&expanded.text) : error.message);
    expansion_free(&expanded);
}

const backend webgpu_backend = {
    .name = "webgpu",
    .language = &wgsl_language,
    .list = webgpu_list,
    .open = webgpu_open,
    .close = webgpu_close,
    .read_clocks = read_clocks,
#ifdef ASSAY_HAS_WEBGPU
    .allocate = webgpu_allocate,
    .release = webgpu_release,
    .write = webgpu_write,
    .read = webgpu_read,
    .copy = webgpu_copy,
    .prepare = webgpu_prepare,
    .submit = webgpu_submit,
    .wait = webgpu_wait,
    .discard = webgpu_discard,
    .read_flag = webgpu_read_flag,
    .describe = webgpu_describe,
#endif
    .emit = emit,
    .variants = {WEBGPU_OPS(ENTER_VARIANTS)},
    .probes = webgpu_probes,
};
