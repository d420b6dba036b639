// Compiles and runs the kernels of tests/simulator/kernels/ on the simulator's core.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "simulator/core/msl.h"
#include "support/testing.h"

static inline msl_library *try_to_compile(const char *source, char **message) {
    return msl_library_compile(
        &(msl_source){.source = source, .cache_folder = getenv("ASSAY_CACHE")}, message);
}

static inline text read_kernels(const char *name) {
    char path[128];
    snprintf(path, sizeof path, "tests/simulator/kernels/%s.metal", name);
    mapped_file file;
    assay_error error;
    ASSERT_OK(file_map(path, &file, &error), &error);
    text source = {0};
    text_add_bytes(&source, file.data, file.bytes);
    file_unmap(&file);
    return source;
}

static inline msl_pipeline *pipeline_of(const char *file, const char *kernel,
                                        const msl_constant *constants, int constant_count) {
    text source = read_kernels(file);
    char *message = NULL;
    msl_library *library = try_to_compile(text_string(&source), &message);
    REQUIRE(library, "%s", message);
    msl_pipeline *pipeline =
        msl_pipeline_create(library, kernel, constants, constant_count, &message);
    REQUIRE(pipeline, "%s", message);
    msl_library_free(library);
    text_free(&source);
    return pipeline;
}

#define BUFFER(variable) ((msl_buffer){.memory = &(variable), .length = sizeof(variable)})

static inline void must_run(const msl_pipeline *pipeline, const msl_dispatch *dispatch) {
    char *message = NULL;
    REQUIRE(msl_run(pipeline, dispatch, &message), "%s", message);
}

// The message must have `cause`, and start with `line` unless that is 0. It is freed.
static inline void assert_says(char *message, int line, const char *cause) {
    char place[48];
    snprintf(place, sizeof place, "program_source:%d:", line);
    REQUIRE(message, "there was no failure; expected: %s", cause);
    REQUIRE(strstr(message, cause) && (!line || !strncmp(message, place, strlen(place))),
            "expected '%s' at line %d, and got: %s", cause, line, message);
    free(message);
}

static inline void must_fail(const msl_pipeline *pipeline, const msl_dispatch *dispatch, int line,
                             const char *cause) {
    char *message = NULL;
    assert_false(msl_run(pipeline, dispatch, &message));
    assert_says(message, line, cause);
}
