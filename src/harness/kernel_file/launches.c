// The lines that say how to launch a kernel, and the plan that comes of them.
#include <stdio.h>

#include "base/sizes.h"
#include "harness/check/scratch.h"
#include "harness/kernel_file/braces.h"
#include "harness/kernel_file/lines.h"

// ---- Entries and their shapes ----

assay_status read_entry(kernel_case *self, expression_reader *reader, assay_error *error) {
    if (*current_launch(self)->entry && self->launch_count == KERNEL_MAX_ENTRIES)
        return REFUSE(error, "a file may have at most %d entries", KERNEL_MAX_ENTRIES);
    self->launch_count += *current_launch(self)->entry != 0;
    if (at_end(reader) || strlen(reader->next) >= sizeof current_launch(self)->entry)
        return expression_expected(reader, "a kernel's name, of at most 255 bytes", error);
    string_append(current_launch(self)->entry, sizeof current_launch(self)->entry, "%s",
                  reader->next);
    reader->next += strlen(reader->next);
    return ASSAY_OK;
}

assay_status read_setup(kernel_case *self, expression_reader *reader, assay_error *error) {
    TRY(language_require(self->file->language, LANGUAGE_LAUNCHERS, "setup", error));
    char *setup = self->params.setup;
    if (at_end(reader) || strlen(setup) + strlen(reader->next) + 2 > sizeof self->params.setup)
        return expression_expected(reader, "statements, of at most 254 bytes in all", error);
    string_append(setup, sizeof self->params.setup, "%s;", reader->next);
    reader->next += strlen(reader->next);
    return ASSAY_OK;
}

static assay_status read_sizes(expression_reader *reader, const char *what, int64_t most_across,
                               int64_t most, uint32_t sizes[3], assay_error *error) {
    if (sizes[0])
        return REFUSE(error, "this entry has %s already", what);
    for (int axis = 0; axis < 3; axis++) {
        int64_t size = 1;
        if (axis == 0 || expression_take(reader, ","))
            TRY(read_whole(reader, what, 1, axis ? most : most_across, &size, error));
        sizes[axis] = (uint32_t)size;
    }
    return ASSAY_OK;
}

assay_status read_grid(kernel_case *self, expression_reader *reader, assay_error *error) {
    return read_sizes(reader, "a grid", self->file->language->most_groups_across, UINT16_MAX,
                      current_launch(self)->grid, error);
}

assay_status read_threads(kernel_case *self, expression_reader *reader, assay_error *error) {
    TRY(language_require(self->file->language, LANGUAGE_GRID_OF_THREADS, "threads", error));
    current_launch(self)->grid_is_threads = true;
    return read_sizes(reader, "a grid", UINT32_MAX, UINT32_MAX, current_launch(self)->grid, error);
}

assay_status read_block(kernel_case *self, expression_reader *reader, assay_error *error) {
    return read_sizes(reader, "a block", 1024, 1024, current_launch(self)->block, error);
}

assay_status read_block_names(kernel_case *self, expression_reader *reader, assay_error *error) {
    static const char *const names[] = {"workgroup_size_x", "workgroup_size_y", "workgroup_size_z"};
    uint32_t sizes[3] = {0};
    TRY(read_sizes(reader, "a block", 1024, 1024, sizes, error));
    for (int axis = 0; axis < 3; axis++)
        if (!scope_find(&self->scope, names[axis])) // the first block gives them
            TRY(define_name(self, names[axis], value_integer(sizes[axis]), error));
    return ASSAY_OK;
}

assay_status read_shared(kernel_case *self, expression_reader *reader, assay_error *error) {
    int64_t bytes;
    TRY(language_require(self->file->language, LANGUAGE_DYNAMIC_SHARED, "shared", error));
    TRY(read_whole(reader, "shared", 0, INT32_MAX, &bytes, error));
    current_launch(self)->shared_bytes = (int)bytes;
    return ASSAY_OK;
}

assay_status read_options(kernel_case *self, expression_reader *reader, assay_error *error) {
    TRY(language_require(self->file->language, LANGUAGE_OPTIONS, "options", error));
    while (!at_end(reader)) {
        const char *word;
        size_t length = take_word(reader, &word);
        if (length == 2 && strncmp(word, "-D", 2) == 0 && !at_end(reader)) { // -D NAME
            text_add(&self->options, "-D");
            length = take_word(reader, &word);
        }
        if (strncmp(word, "-I", 2) != 0) {
            text_add(&self->options, "%.*s\n", (int)length, word);
            continue;
        }
        char folder[PATH_MAX];
        reader->next = word + 2;
        length = take_word(reader, &word);
        kernel_file_resolve(self->file, word, length, folder);
        text_add(&self->options, "-I%s\n", folder);
    }
    return ASSAY_OK;
}

// ---- The plan ----

static assay_status find_entry(const kernel_case *self, custom_launch *launch, assay_error *error) {
    launch->is_launcher = has_feature(self, LANGUAGE_LAUNCHERS) && *launch->entry &&
                          !launch->grid[0] && !launch->block[0];
    if (launch->is_launcher) {
        memcpy(launch->setup, self->params.setup, sizeof launch->setup);
        return launch->shared_bytes
                   ? REFUSE(error,
                            "%s has no `//@ grid` line, and a host function takes no `shared`",
                            launch->entry)
                   : ASSAY_OK;
    }
    if (!launch->grid[0] || (has_feature(self, LANGUAGE_LAUNCH_BLOCK) && !launch->block[0]))
        return REFUSE(error, "%s has no `//@ %s` line",
                      *launch->entry ? launch->entry : "the kernel",
                      launch->grid[0] ? "block" : "grid");
    return self->file->language->find_entry(launch, error);
}

static assay_status bind_launch(kernel_case *self, custom_launch *launch, assay_error *error) {
    const language *language = self->file->language;
    if (launch->argument_count == 0)
        TRY(add_usual_arguments(self, launch, error));
    if (language->bind)
        TRY(language->bind(&self->source.text, launch, error));
    const char *refusal =
        language->refuse ? language->refuse(launch, &self->host->device->capabilities) : NULL;
    if (refusal)
        self->variant.launches.refusal = refusal;
    return ASSAY_OK;
}

static void move_scratch_apart(const kernel_case *self, custom_argument *argument) {
    int before = 0; // tensors that begin at or before it
    while (before < self->test_case.scratch_count &&
           self->scratch[before].offset <= argument->offset)
        before++;
    argument->offset = scratch_watched_offset(argument->offset, 2 * before - 1);
    argument->guard_bytes = argument->guard_bytes ? FAR_GUARD_BYTES : 0;
}

void plan_dispatches(kernel_case *self) {
    watched_kernel *watched = &self->watched;
    for (int i = 0; i < self->launch_count; i++) {
        custom_launch *twin = &watched->launches[i];
        *twin = self->launches[i];
        twin->source = &watched->source;
        twin->unwatched = &self->launches[i];
        for (int j = 0; j < twin->argument_count; j++)
            if (twin->arguments[j].home == CUSTOM_SCRATCH)
                move_scratch_apart(self, &twin->arguments[j]);
        self->dispatches[i] = custom_dispatch(&self->launches[i]);
        watched->dispatches[i] = custom_dispatch(twin);
    }
    self->plan.dispatch_count = watched->plan.dispatch_count = self->launch_count;
    self->plan.borrowed = self->dispatches;
    watched->plan.borrowed = watched->dispatches;
    watched->plan.scratch_bytes =
        scratch_watched_offset(self->plan.scratch_bytes, 2 * self->test_case.scratch_count);
    self->variant.launches.watched = &watched->plan;
}

bool has_launcher(const kernel_case *self) {
    for (int i = 0; i < self->launch_count; i++)
        if (self->launches[i].is_launcher)
            return true;
    return false;
}

void kernel_case_show_progress(kernel_case *self, void progress(void)) {
    for (int i = 0; i < self->launch_count; i++)
        self->launches[i].progress = self->watched.launches[i].progress = progress;
}

assay_status plan_launches(kernel_case *self, assay_error *error) {
    const char *path = self->file->source_path, *slash = strrchr(path, '/');
    text_add(&self->options, "-I%.*s.\n", slash ? (int)(slash - path) + 1 : 0, path);
    if (self->options.failed)
        return FAIL_NO_MEMORY(error);
    const kernel_file *file = self->file;
    const language *language = file->language;
    for (int i = 0; i < self->launch_count; i++) {
        custom_launch *next = &self->launches[i];
        next->source = &self->source;
        next->is_from_file = true;
        next->options = text_string(&self->options);
        TRY(kernel_file_blame(file, kernel_file_find_nth(file, "entry", i),
                              find_entry(self, next, error), error));
        TRY(kernel_file_blame(file, kernel_file_arguments(file), bind_launch(self, next, error),
                              error));
    }
    if (*self->params.setup && !has_launcher(self))
        return kernel_file_blame(file, kernel_file_find(file, "setup"),
                                 REFUSE(error, "`setup` is for an entry that is a host function"),
                                 error);
    for (int i = 0; i < self->launch_count && language->prepare_entry; i++)
        TRY(language->prepare_entry(&self->source.text, self->launches[i].entry, error));
    self->watched.source = self->source;
    self->watched.source.text = (text){0};
    text_add(&self->watched.source.text, "%s", text_string(&self->source.text));
    if (self->watched.source.text.failed)
        return FAIL_NO_MEMORY(error);
    if (language->hide_guards) { // every launch has the same bindings
        TRY(language->hide_guards(&self->source.text, self->launches, false, error));
        TRY(language->hide_guards(&self->watched.source.text, self->launches, true, error));
    }
    plan_dispatches(self);
    return ASSAY_OK;
}

// ---- Compiling alone ----

static assay_status compile_on_device(assay_device *device, const dispatch *launch,
                                      compile_report *report, assay_error *error) {
    step step = {.plan = {.dispatch_count = 1, .borrowed = launch}};
    assay_dispatch_info info = {.size = sizeof info};
    TRY(device->backend->describe(device, &step, launch, &info, error));
    string_append(report->compiler.string, sizeof report->compiler.string, "%s", device->info.name);
    kernel_resources resources = {.static_shared_bytes = info.static_shared_bytes,
                                  .dynamic_shared_bytes = launch->shared_bytes};
    if (info.static_shared_bytes || launch->shared_bytes) // 0 may only mean that it does not say
        compile_report_add(report, launch->entry ? launch->entry : "the kernel", resources);
    return ASSAY_OK;
}

assay_status kernel_case_compile(const kernel_case *self, int index, compile_report *report,
                                 assay_error *error) {
    const kernel_file *file = self->file;
    assay_device *device = self->host->device;
    assay_status status =
        kernel_file_is_python(file) ? function_compile(self, report, error)
        : file->language->compile_alone
            ? file->language->compile_alone(device, &self->launches[index], report, error)
            : compile_on_device(device, &self->dispatches[index], report, error);
    if (status == ASSAY_ERROR_COMPILE)
        text_add(&report->messages, "%s", braces_note(self, text_string(&report->messages)));
    if (status != ASSAY_ERROR_ARGUMENT)
        return status;
    return kernel_file_blame(file, kernel_file_culprit(file, error->message), status, error);
}
