#include "backends/cuda/compiler.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/embedded.h"
#include "base/hash.h"
#include "base/library.h"
#include "base/sizes.h"
#include "runtime/cache.h"
#include "runtime/folder.h"

extern const embedded_file cuda_sources[];

// ---- Finding NVRTC ----

enum { OLDEST_MAJOR = 12 };

static assay_status load_file(cuda_compiler *self, const char *path, assay_error *error) {
    static const library_symbol symbols[] = {
        {"nvrtcVersion", offsetof(cuda_compiler, version)},
        {"nvrtcCreateProgram", offsetof(cuda_compiler, create)},
        {"nvrtcDestroyProgram", offsetof(cuda_compiler, destroy)},
        {"nvrtcCompileProgram", offsetof(cuda_compiler, compile)},
        {"nvrtcGetProgramLogSize", offsetof(cuda_compiler, log_size)},
        {"nvrtcGetProgramLog", offsetof(cuda_compiler, log)},
        {"nvrtcGetCUBINSize", offsetof(cuda_compiler, cubin_size)},
        {"nvrtcGetCUBIN", offsetof(cuda_compiler, cubin)},
        {"nvrtcGetPTXSize", offsetof(cuda_compiler, ptx_size)},
        {"nvrtcGetPTX", offsetof(cuda_compiler, ptx)},
        {"nvrtcGetNumSupportedArchs", offsetof(cuda_compiler, count_architectures)},
        {"nvrtcGetSupportedArchs", offsetof(cuda_compiler, list_architectures)},
        {"nvrtcAddNameExpression", offsetof(cuda_compiler, add_name)},
        {"nvrtcGetLoweredName", offsetof(cuda_compiler, lowered_name)},
    };
    TRY(library_load(path, symbols, COUNT_OF(symbols), self, error));
    self->version(&self->major, &self->minor);

    // NVRTC asks for its builtins by name alone, and so misses them in its own folder.
    const char *slash = strrchr(path, '/');
    if (slash) {
        char builtins[PATH_MAX + 64];
        snprintf(builtins, sizeof builtins, "%.*s/libnvrtc-builtins.so.%d.%d", (int)(slash - path),
                 path, self->major, self->minor);
        library_load(builtins, NULL, 0, NULL, NULL);
    }
    return ASSAY_OK;
}

// The latest architecture that it knows, up to `limit`; 0 if it knows none so early.
static int latest_known(const cuda_compiler *self, int limit) {
    int count = 0, known[256], latest = 0;
    if (self->count_architectures(&count) != 0 || count > COUNT_OF(known) ||
        self->list_architectures(known) != 0)
        return 0;
    for (int i = 0; i < count; i++)
        if (known[i] <= limit && known[i] > latest)
            latest = known[i];
    return latest;
}

cuda_target cuda_target_for(const cuda_compiler *self, int architecture) {
    int known = latest_known(self, architecture);
    cuda_target target = {.is_ptx = known != architecture};
    snprintf(target.name, sizeof target.name, "%s_%d%s", target.is_ptx ? "compute" : "sm", known,
             architecture == 90 ? "a" : "");
    return target;
}

// A driver runs the machine code of any NVRTC up to its own major version, but reads no PTX that is
// newer than itself.
static assay_status check_fit(const cuda_compiler *self, int driver_version, int architecture,
                              assay_error *error) {
    int known = latest_known(self, architecture);
    bool is_readable = known == architecture
                           ? self->major <= driver_version / 1000
                           : 1000 * self->major + 10 * self->minor <= driver_version;
    if (known > 0 && self->major >= OLDEST_MAJOR && is_readable)
        return ASSAY_OK;
    return FAIL(error, ASSAY_ERROR_NO_DEVICE,
                "NVRTC %d.%d cannot compile for sm_%d under a driver for CUDA %d.%d; set "
                "ASSAY_NVRTC to one of that version, or update the driver and " LIBRARY_REMEDY,
                self->major, self->minor, architecture, driver_version / 1000,
                driver_version % 1000 / 10);
}

assay_status cuda_compiler_choose(cuda_compiler *self, int driver_version, int architecture,
                                  assay_error *error) {
    const char *chosen = getenv("ASSAY_NVRTC");
    if (chosen && *chosen) {
        TRY(error_context(error, load_file(self, chosen, error), "ASSAY_NVRTC"));
        return error_context(error, check_fit(self, driver_version, architecture, error),
                             "ASSAY_NVRTC");
    }

    char installed[PATH_MAX];
    folder_locate_installed("assay/nvrtc/", installed, sizeof installed);
    const char *const folders[] = {installed, "", "/usr/local/cuda/lib64/"};
    cuda_compiler for_ptx = {0}, unfit = {0};
    for (int major = driver_version / 1000; major >= OLDEST_MAJOR; major--) {
        for (int i = 0; i < COUNT_OF(folders); i++) {
            char path[PATH_MAX + 32];
            snprintf(path, sizeof path, "%slibnvrtc.so.%d", folders[i], major);
            if (load_file(self, path, NULL) != ASSAY_OK)
                continue;
            if (check_fit(self, driver_version, architecture, NULL) != ASSAY_OK)
                unfit = *self;
            else if (!cuda_target_for(self, architecture).is_ptx)
                return ASSAY_OK;
            else if (!for_ptx.major)
                for_ptx = *self;
        }
    }
    *self = for_ptx.major ? for_ptx : unfit;
    if (self->major)
        return check_fit(self, driver_version, architecture, error);
    return FAIL(
        error, ASSAY_ERROR_NO_DEVICE,
        "NVRTC (libnvrtc.so.%d), which compiles the kernels, was not found; set ASSAY_NVRTC "
        "to its path, or " LIBRARY_REMEDY,
        driver_version / 1000);
}

assay_status cuda_compiler_load(cuda_compiler *self, int driver_major, assay_error *error) {
    return cuda_compiler_choose(self, 1000 * driver_major, OLDEST_ARCHITECTURE, error);
}

// ---- Assembling source ----

void cuda_include(const char *path, text *source, text *seen) {
    char entry[160];
    snprintf(entry, sizeof entry, "\n%s\n", path);
    if (strstr(text_string(seen), entry))
        return;
    text_add(seen, "%s", entry);
    const char *line = embedded_text(cuda_sources, path);
    text_add(source, line ? "#line 1 \"%s\"\n" : "#error \"%s is not built in\"\n", path);
    for (int number = 1; line && *line; number++) {
        int length = (int)strcspn(line, "\n");
        char included[128];
        if (*line == '#' && sscanf(line, "#include \"%127[^\"]", included) == 1) {
            cuda_include(included, source, seen);
            text_add(source, "#line %d \"%s\"\n", number + 1, path);
        } else {
            bool pragma_once = strncmp(line, "#pragma once", 12) == 0;
            text_add(source, "%.*s\n", pragma_once ? 0 : length, line);
        }
        line += length + (line[length] != 0);
    }
}

void cuda_assemble(const dispatch *dispatch, text *source) {
    for (int i = 0; i < dispatch->define_count; i++)
        text_add(source, "#define %s %s\n", dispatch->defines[i].name, dispatch->defines[i].value);
    text seen = {0};
    cuda_include(dispatch->source, source, &seen);
    source->failed |= seen.failed;
    text_free(&seen);
}

// ---- Compiling ----

static void add_log(const cuda_compiler *self, nvrtc_program *program, text *out) {
    size_t bytes = 0;
    self->log_size(program, &bytes);
    char *log = calloc(bytes + 1, 1);
    if (log)
        self->log(program, log);
    text_add(out, "%s", log ? log : "");
    free(log);
}

assay_status cuda_build(const cuda_compiler *self, nvrtc_program *program,
                        const char *const *options, int option_count, cubin *result, text *log,
                        assay_error *error) {
    int failure = self->compile(program, option_count, options);
    add_log(self, program, log);
    if (failure || self->cubin_size(program, &result->bytes) != 0)
        return ASSAY_ERROR_COMPILE;
    bool is_ptx = result->bytes == 0;
    if (is_ptx && self->ptx_size(program, &result->bytes) != 0)
        return ASSAY_ERROR_COMPILE;
    result->data = malloc(result->bytes);
    if (!result->data)
        return FAIL_NO_MEMORY(error);
    (is_ptx ? self->ptx : self->cubin)(program, result->data);
    return ASSAY_OK;
}

// Kernels write fmaf where they want it, so a row's bits cannot depend on what was fused.
static const char *const fixed_options[] = {"--std=c++17", "--fmad=false",
                                            "--device-as-default-execution-space"};

enum { OPTION_COUNT = 1 + COUNT_OF(fixed_options) };

// NVRTC's options for a source, and the key of its machine code in the cache.
typedef struct compilation {
    char target[48];
    const char *options[OPTION_COUNT]; // the first is `target`
    uint64_t key;
} compilation;

static void plan_compilation(const cuda_compiler *self, const char *source, int architecture,
                             compilation *result) {
    snprintf(result->target, sizeof result->target, "--gpu-architecture=%s",
             cuda_target_for(self, architecture).name);
    result->options[0] = result->target;
    memcpy(result->options + 1, fixed_options, sizeof fixed_options);
    const uint8_t version[] = {(uint8_t)self->major, (uint8_t)self->minor};
    uint64_t key = hash_bytes(HASH_START, version, sizeof version);
    for (int i = 0; i < OPTION_COUNT; i++)
        key = hash_string(key, result->options[i]);
    result->key = hash_string(key, source);
}

bool cuda_is_cached(const cuda_compiler *self, const char *source, int architecture,
                    const char *cache_directory) {
    compilation plan;
    plan_compilation(self, source, architecture, &plan);
    return cache_has(cache_directory, plan.key);
}

assay_status cuda_compile(const cuda_compiler *self, const char *source, int architecture,
                          const char *cache_directory, cubin *result, assay_error *error) {
    compilation plan;
    plan_compilation(self, source, architecture, &plan);
    *result = (cubin){0};
    result->data = cache_load(cache_directory, plan.key, &result->bytes);
    result->was_cached = result->data != NULL;
    if (result->was_cached)
        return ASSAY_OK;

    nvrtc_program *program;
    if (self->create(&program, source, "kernel.cu", 0, NULL, NULL) != 0)
        return FAIL_NO_MEMORY(error);
    text log = {0};
    assay_status status =
        cuda_build(self, program, plan.options, OPTION_COUNT, result, &log, error);
    if (status == ASSAY_ERROR_COMPILE)
        error_set(error, status, "NVRTC: %s", text_string(&log));
    text_free(&log);
    self->destroy(&program);
    if (status == ASSAY_OK)
        cache_store(cache_directory, plan.key, result->data, result->bytes);
    return status;
}
