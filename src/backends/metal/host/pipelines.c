// The libraries and pipelines that a device has compiled. They stay until it closes. Between runs
// it is the system, or the simulator, that keeps what was compiled.
#include <stdio.h>
#include <stdlib.h>

#include "backends/metal/host/host.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/sizes.h"

struct metal_library {
    metal_library *next;
    uint64_t key;
    id handle;
};

// Fast math is on unless it is turned off, which macOS 15 does in two parts.
static id new_options(const metal_source *source) {
    id options = send_new(objc.find_class("MTLCompileOptions"));
    int version = source->language_version;
    send_set_language_version(options, (ns_uint)(version / 10 << 16 | version % 10));
    if (source->has_fast_math)
        return options;
    if (send_responds_to(options, objc.selectors[MESSAGE_set_math_mode])) {
        send_set_math_mode(options, MTL_MATH_SAFE);
        send_set_math_functions(options, MTL_FUNCTIONS_PRECISE);
    } else {
        send_set_fast_math(options, false);
    }
    return options;
}

static bool line_has(const char *line, size_t length, const char *words) {
    const char *found = strstr(line, words);
    return found && found < line + length;
}

// A message is short, so it has the errors and their notes, and not the warnings, the
// quoted source or the carets.
static assay_status fail_to_compile(id cause, assay_error *error) {
    const char *log = ns_error_text(cause);
    text kept = {0};
    bool is_in_error = false;
    for (const char *line = log; *line; line += *line == '\n') {
        size_t length = strcspn(line, "\n");
        bool is_error = line_has(line, length, "error:");
        is_in_error = is_error || (is_in_error && !line_has(line, length, " warning: "));
        if (is_error || (is_in_error && line_has(line, length, " note: ")))
            text_add(&kept, "%s%.*s", kept.length ? "\n" : "", (int)length, line);
        line += length;
    }
    error_set(error, ASSAY_ERROR_COMPILE, "Metal: %s", kept.length ? text_string(&kept) : log);
    text_free(&kept);
    return ASSAY_ERROR_COMPILE;
}

static assay_status find_library(metal_device *self, const metal_source *source, id *result,
                                 assay_error *error) {
    uint64_t key = metal_source_key(source);
    for (const metal_library *next = self->libraries; next; next = next->next) {
        *result = next->handle;
        if (next->key == key)
            return ASSAY_OK;
    }
    id code = ns_string(text_string(&source->code));
    if (!code)
        return FAIL(error, ASSAY_ERROR_COMPILE, "the source is not UTF-8 text; save it as that");
    metal_library *library = malloc(sizeof *library);
    if (!library)
        return FAIL_NO_MEMORY(error);
    id options = new_options(source), cause = NULL;
    *result = send_new_library(self->handle, code, options, &cause);
    send_release(options);
    if (!*result) {
        free(library);
        return fail_to_compile(cause, error);
    }
    *library = (metal_library){.next = self->libraries, .key = key, .handle = *result};
    self->libraries = library;
    return ASSAY_OK;
}

static assay_status make_state(const metal_device *self, id function, bool reflects,
                               metal_pipeline *pipeline, assay_error *error) {
    id reflection = NULL, cause = NULL;
    ns_uint options = reflects ? MTL_PIPELINE_BINDING_INFO | MTL_PIPELINE_BUFFER_TYPE_INFO : 0;
    id state = send_new_pipeline(self->handle, function, options, &reflection, &cause);
    if (!state)
        return fail_to_compile(cause, error);
    pipeline->state = state;
    pipeline->bindings = send_retain(send_bindings(reflection));
    pipeline->most_threads = (int)send_most_threads(state);
    pipeline->simd_width = (int)send_simd_width(state);
    pipeline->threadgroup_bytes = (int)send_threadgroup_bytes(state);
    return ASSAY_OK;
}

static assay_status make_pipeline(metal_device *self, const dispatch *dispatch,
                                  const metal_source *source, metal_pipeline *pipeline,
                                  assay_device_profile cost, assay_error *error) {
    double start_us = clock_us();
    id library;
    TRY(find_library(self, source, &library, error));
    double compiled_us = clock_us();
    TRY(metal_choose_entry(library, dispatch->entry, pipeline->entry, error));
    id function = send_new_function(library, ns_string(pipeline->entry));
    assay_status status = ASSAY_OK;
    if (!function)
        status = FAIL(error, ASSAY_ERROR_COMPILE, "Metal gave no function %s", pipeline->entry);
    else if (dispatch->custom)
        status = metal_specialise(library, dispatch->custom, text_string(&source->code), &function,
                                  error);
    if (status == ASSAY_OK)
        status = make_state(self, function, dispatch->custom, pipeline, error);
    send_release(function);
    cost.compile_us = compiled_us - start_us;
    cost.pipeline_us = clock_us() - compiled_us;
    if (status == ASSAY_OK)
        device_account(self->owner, cost);
    return status;
}

// Plans that differ only in defines which the source does not use have one pipeline.
static bool share_pipeline(const metal_device *self, metal_pipeline *fresh) {
    const metal_pipeline *twin = self->pipelines;
    while (twin && twin->code_key != fresh->code_key)
        twin = twin->next;
    if (!twin)
        return false;
    metal_pipeline copy = *twin;
    copy.next = fresh->next;
    copy.key = fresh->key;
    send_retain(copy.state);
    send_retain(copy.bindings);
    *fresh = copy;
    return true;
}

static assay_status load(metal_device *self, const dispatch *dispatch, metal_pipeline *fresh,
                         assay_error *error) {
    double start_us = clock_us();
    metal_source source;
    assay_status status =
        metal_assemble(dispatch, self->owner->capabilities.architecture, &source, error);
    assay_device_profile cost = {.source_bytes = (int64_t)source.code.length,
                                 .assemble_us = clock_us() - start_us};
    fresh->code_key =
        dispatch->custom ? fresh->key : hash_string(metal_source_key(&source), dispatch->entry);
    if (status == ASSAY_OK && !share_pipeline(self, fresh))
        status = make_pipeline(self, dispatch, &source, fresh, cost, error);
    text_free(&source.code);
    return status;
}

static assay_status find_or_load(metal_device *self, const dispatch *dispatch,
                                 const metal_pipeline **result, assay_error *error) {
    uint64_t key = dispatch_kernel_key(dispatch);
    for (*result = self->pipelines; *result; *result = (*result)->next)
        if ((*result)->key == key)
            return ASSAY_OK;
    metal_pipeline *fresh = malloc(sizeof *fresh);
    if (!fresh)
        return FAIL_NO_MEMORY(error);
    *fresh = (metal_pipeline){.next = self->pipelines, .key = key};
    void *pool = objc.push_pool();
    assay_status status = metal_leave(pool, load(self, dispatch, fresh, error));
    if (status == ASSAY_OK)
        *result = self->pipelines = fresh;
    else
        free(fresh);
    return status;
}

// Past these, Metal runs nothing and may say nothing. A kernel with many registers has fewer
// threads than its GPU.
static assay_status check_limits(const metal_pipeline *self, const dispatch *dispatch,
                                 assay_error *error) {
    if (dispatch->threads > self->most_threads)
        return FAIL(error, ASSAY_ERROR_COMPILE, "it may have %d threads in a group, and not %d",
                    self->most_threads, dispatch->threads);
    int64_t bytes =
        self->threadgroup_bytes + round_up(dispatch->shared_bytes, THREADGROUP_MULTIPLE);
    if (bytes > THREADGROUP_BYTES)
        return FAIL(error, ASSAY_ERROR_COMPILE,
                    "it needs %lld bytes of threadgroup memory, and the GPU has %d",
                    (long long)bytes, THREADGROUP_BYTES);
    if (!dispatch->custom && self->simd_width != SIMD_WIDTH)
        return FAIL(error, ASSAY_ERROR_COMPILE, "it needs simdgroups of %d, and not %d", SIMD_WIDTH,
                    self->simd_width);
    return ASSAY_OK;
}

assay_status metal_find_pipeline(metal_device *self, const dispatch *dispatch,
                                 const metal_pipeline **result, assay_error *error) {
    pthread_mutex_lock(&self->pipelines_lock);
    assay_status status = find_or_load(self, dispatch, result, error);
    pthread_mutex_unlock(&self->pipelines_lock);
    if (status == ASSAY_OK)
        status = check_limits(*result, dispatch, error);
    return dispatch->entry ? error_context(error, status, "kernel %s", dispatch->entry) : status;
}

void metal_free_pipelines(metal_device *self) {
    while (self->pipelines) {
        metal_pipeline *last = self->pipelines;
        self->pipelines = last->next;
        send_release(last->state);
        send_release(last->bindings);
        free(last);
    }
    while (self->libraries) {
        metal_library *last = self->libraries;
        self->libraries = last->next;
        send_release(last->handle);
        free(last);
    }
}
