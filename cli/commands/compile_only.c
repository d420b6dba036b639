#include "compile_only.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "harness/kernel_file/case.h"
#include "runtime/cache.h"

typedef struct compiling {
    const options *options;
    kernel_file file;
    assay_device *device; // NULL if there is only the stand-in
    assay_device stand_in;
    kernel_host host;
    point_list list;
    text done; // the launches so far, as keys
    bool any_failed;
} compiling;

// The device that `check` would use, if there is one.
static assay_status find_device(compiling *self, assay_error *error) {
    assay_device_options wanted = {0};
    TRY(options_read_device(self->options, &wanted, error));
    const char *named = wanted.id;
    wanted.size = sizeof wanted;
    wanted.id = kernel_file_is_python(&self->file) ? "cpu"
                : named                            ? named
                                                   : self->file.backend->name;
    self->device = assay_device_open(&wanted, error);
    if (self->device)
        return kernel_host_new(&self->host, self->device, self->options->python, error);
    const language *language = self->file.language;
    if (!language->stand_in)
        return error->status;
    TRY(language->stand_in(&self->stand_in, named, error));
    cache_locate(wanted.cache_directory, self->stand_in.cache_directory,
                 sizeof self->stand_in.cache_directory);
    self->host = (kernel_host){.device = &self->stand_in,
                               .subgroup_size = 32,
                               .compute_units = self->stand_in.info.compute_units};
    return ASSAY_OK;
}

// Cases often differ only in values, which change neither the code nor whether it takes them.
static bool is_new(compiling *self, const custom_launch *launch) {
    uint64_t key = random_at(launch->key, (uint64_t)launch->shared_bytes);
    for (int i = 0; i < launch->argument_count; i++)
        key = hash_string(hash_string(key, launch->arguments[i].name), launch->arguments[i].type);
    for (size_t at = 0; at < self->done.length; at += sizeof key)
        if (memcmp(self->done.data + at, &key, sizeof key) == 0)
            return false;
    text_add_bytes(&self->done, &key, sizeof key);
    return true;
}

static void print_heading(const kernel_case *kernel) {
    text settings = {0};
    case_describe(&kernel->test_case, &settings);
    printf("%s%s%s: ", kernel->file->path, settings.length ? " " : "", text_string(&settings));
    text_free(&settings);
}

static void print_indented(const char *lines) {
    for (const char *next = lines; *next; next += *next == '\n') {
        int length = (int)strcspn(next, "\n");
        printf("    %.*s\n", length, next);
        next += length;
    }
}

static assay_status compile_launch(compiling *self, const kernel_case *kernel, int index,
                                   assay_error *error) {
    compile_report report = {0};
    assay_status status = kernel_case_compile(kernel, index, &report, error);
    if (status == ASSAY_OK || status == ASSAY_ERROR_COMPILE) {
        print_heading(kernel);
        printf("%s%s%s\n", status == ASSAY_OK ? "compiles" : "does not compile",
               *report.compiler.string ? " with " : "", report.compiler.string);
        bool has_only_error = status != ASSAY_OK && report.messages.length == 0;
        print_indented(has_only_error ? error->message : text_string(&report.messages));
        print_indented(text_string(&report.kernels));
        fflush(stdout);
    }
    text_free(&report.messages);
    text_free(&report.kernels);
    self->any_failed |= status == ASSAY_ERROR_COMPILE;
    return status == ASSAY_ERROR_COMPILE ? ASSAY_OK : status;
}

static assay_status compile_case(compiling *self, const kernel_case *kernel, assay_error *error) {
    if (kernel->variant.launches.refusal) {
        print_heading(kernel);
        printf("skipped: it %s\n", kernel->variant.launches.refusal);
        return ASSAY_OK;
    }
    for (int i = 0; i < kernel->launch_count; i++)
        if (is_new(self, &kernel->launches[i]))
            TRY(compile_launch(self, kernel, i, error));
    return ASSAY_OK;
}

static assay_status compile_file(compiling *self, const char *path, assay_error *error) {
    if (!is_kernel_file(path))
        return REFUSE(error, "--compile-only takes kernel files, and %s is not one", path);
    TRY(kernel_file_open(&self->file, path, error));
    TRY(find_device(self, error));
    const word_list *settings = &self->options->settings;
    TRY(kernel_file_points(&self->file, settings->words, settings->count, false, &self->list,
                           error));
    assay_status status = ASSAY_OK;
    for (int i = 0; i < self->list.count && status == ASSAY_OK; i++) {
        kernel_case *kernel;
        status = kernel_case_new(&self->file, &self->list.points[i], &self->host, &kernel, error);
        if (status == ASSAY_OK)
            status = compile_case(self, kernel, error);
        kernel_case_free(kernel);
    }
    return status;
}

assay_status compile_kernel_files(const options *options, bool *any_failed, assay_error *error) {
    if (options->subjects.count == 0)
        return REFUSE(error, "--compile-only needs a kernel file");
    if (options->json || options->csv || options->dump || options->emit)
        return REFUSE(
            error, "--compile-only has no results, so it takes no --json, --csv, --dump or --emit");
    for (int i = 0; i < options->subjects.count; i++) {
        compiling *self = calloc(1, sizeof *self);
        if (!self)
            return FAIL_NO_MEMORY(error);
        self->options = options;
        assay_status status = compile_file(self, options->subjects.words[i], error);
        *any_failed |= self->any_failed;
        text_free(&self->done);
        free(self->list.points);
        assay_device_close(self->device);
        kernel_file_close(&self->file);
        free(self);
        TRY(status);
    }
    return ASSAY_OK;
}
