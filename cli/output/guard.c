#include "guard.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "harness/check/dump.h"
#include "harness/kernel_file/inputs.h"
#include "harness/session/file_kinds.h"
#include "output.h"

// What all of a file's names have in common. A file that is yet to be made has only its full path.
typedef struct identity {
    bool exists;
    struct stat facts;
    char path[PATH_MAX];
} identity;

typedef struct output {
    const char *writer; // the option or the command
    const char *path;
    const file_kind *kind; // NULL for a folder
    identity identity;
} output;

typedef struct input {
    dev_t device;
    ino_t inode;
    char *path;
} input;

enum { MOST_OUTPUTS = 6 };

typedef struct guard {
    input *inputs;
    int input_count;
    bool is_out_of_memory;
    output outputs[MOST_OUTPUTS]; // those that the command line names
    int output_count;
} guard;

// ---- Inputs ----

static const input *find_input(const guard *self, const struct stat *facts) {
    for (int i = 0; i < self->input_count; i++)
        if (self->inputs[i].device == facts->st_dev && self->inputs[i].inode == facts->st_ino)
            return &self->inputs[i];
    return NULL;
}

// A model's folder needs no entry: none of the files that are read there is of a kind that is
// written, and new files may go beside them.
static void add_input(const char *path, void *user) {
    guard *self = user;
    struct stat facts;
    if (!path || stat(path, &facts) != 0 || !S_ISREG(facts.st_mode) || find_input(self, &facts))
        return;
    input *inputs = array_grow(self->inputs, self->input_count, sizeof *inputs);
    self->inputs = inputs ? inputs : self->inputs;
    char *copy = inputs ? strdup(path) : NULL;
    if (copy)
        inputs[self->input_count++] = (input){facts.st_dev, facts.st_ino, copy};
    self->is_out_of_memory |= !copy;
}

static void add_named_inputs(guard *self, const options *options) {
    for (int i = 0; i < options->inputs.count; i++) {
        const char *equals = strchr(options->inputs.words[i], '=');
        char path[PATH_MAX];
        given_split_path(equals ? equals + 1 : "", path);
        add_input(path, self);
    }
    add_input(options->model, self);
    add_input(options->problem, self);
    add_input(options->prompt_file, self);
    add_input(options->perplexity, self);
    add_input(options->chat_template, self);
    add_input(options->messages, self);
    add_input(options->tools, self);
}

// ---- Outputs ----

static bool is_printed(const output *self) {
    return self->kind && self->kind->dash_is_standard_output && is_standard_output(self->path);
}

static assay_status identify(output *self, assay_error *error) {
    identity *found = &self->identity;
    found->exists = (is_printed(self) ? fstat(STDOUT_FILENO, &found->facts)
                                      : stat(self->path, &found->facts)) == 0;
    return found->exists ? ASSAY_OK : file_resolve(self->path, found->path, error);
}

// A terminal or /dev/null can take any number of outputs.
static bool collide(const output *first, const output *second) {
    const identity *a = &first->identity, *b = &second->identity;
    if (is_printed(first) && is_printed(second))
        return true;
    if (!a->exists || !b->exists)
        return a->exists == b->exists && strcmp(a->path, b->path) == 0;
    return a->facts.st_dev == b->facts.st_dev && a->facts.st_ino == b->facts.st_ino &&
           !S_ISCHR(a->facts.st_mode);
}

static assay_status check_output(const guard *self, output *next, assay_error *error) {
    if (self->is_out_of_memory)
        return FAIL_NO_MEMORY(error);
    TRY(identify(next, error));
    for (const output *other = self->outputs; other < self->outputs + self->output_count; other++)
        if (collide(other, next))
            return REFUSE(error, "%s and %s cannot both write to '%s'", other->writer, next->writer,
                          next->path);
    bool is_misnamed = next->kind && next->kind != &kind_kernel_file && is_kernel_file(next->path);
    if (is_misnamed && !next->identity.exists)
        return REFUSE(error, "%s names a kernel file, which is not what %s writes", next->path,
                      next->writer);
    if (!next->identity.exists || !next->kind)
        return ASSAY_OK;
    const input *same = find_input(self, &next->identity.facts);
    if (same && strcmp(same->path, next->path) == 0)
        return REFUSE(error, "%s is an input, so %s may not replace it", next->path, next->writer);
    if (same)
        return REFUSE(error, "%s is the same file as the input %s, so %s may not replace it",
                      next->path, same->path, next->writer);
    return is_printed(next) ? ASSAY_OK
                            : file_kind_check(next->kind, next->path, next->writer, error);
}

static assay_status add_output(guard *self, const char *writer, const char *path,
                               const file_kind *kind, assay_error *error) {
    if (!path)
        return ASSAY_OK;
    output *next = &self->outputs[self->output_count];
    *next = (output){writer, path, kind};
    TRY(check_output(self, next, error));
    self->output_count++;
    if (!kind)
        return file_check_folder_writable(path, error);
    return is_printed(next) ? ASSAY_OK : file_check_writable(path, error);
}

static assay_status add_named_outputs(guard *self, const options *options, assay_error *error) {
    TRY(add_output(self, "--json", options->json, &kind_json_results, error));
    TRY(add_output(self, "--csv", options->csv, &kind_csv_results, error));
    TRY(add_output(self, "--dump", options->dump, NULL, error));
    TRY(add_output(self, "--logits", options->logits, &kind_npy, error));
    return add_output(self, "-o", options->output, &kind_report, error);
}

static assay_status finish(guard *self, assay_status status) {
    for (int i = 0; i < self->input_count; i++)
        free(self->inputs[i].path);
    free(self->inputs);
    return status;
}

// ---- Commands ----

static assay_status check_command(guard *self, const command *command, const options *options,
                                  assay_error *error) {
    const word_list *subjects = &options->subjects;
    // These two name their output as the second word. With a wrong count, they give their usage.
    const file_kind *kind = command->bit == FOR_NEW && subjects->count == 2 ? &kind_kernel_file
                            : command->bit == FOR_QUANTIZE && subjects->count == 3 ? &kind_gguf
                                                                                   : NULL;
    add_named_inputs(self, options);
    bool takes_ops = command->bit & (FOR_LIST | FOR_NEW | FOR_CHECK | FOR_BENCH | FOR_TUNE);
    for (int i = 0; i < (kind ? 1 : subjects->count); i++)
        if (!takes_ops || is_kernel_file(subjects->words[i]))
            add_input(subjects->words[i], self);
    TRY(add_named_outputs(self, options, error));
    return add_output(self, command->name, kind ? subjects->words[1] : NULL, kind, error);
}

assay_status guard_command(const command *command, const options *options, assay_error *error) {
    guard self = {0};
    return finish(&self, check_command(&self, command, options, error));
}

static assay_status check_dumped(const char *path, void *user, assay_error *error) {
    return check_output(user, &(output){"--dump", path, &kind_dump}, error);
}

static assay_status check_session(guard *self, const session *session, const options *options,
                                  assay_error *error) {
    add_named_inputs(self, options);
    for (int i = 0; i < session->kernel_count; i++)
        kernel_case_visit_inputs(session->kernels[i], add_input, self);
    TRY(add_named_outputs(self, options, error));
    for (int i = 0; i < session->cases.count && options->dump; i++) {
        const test_case *test_case = &session->cases.cases[i];
        const kernel_case *kernel = session_kernel(session, test_case);
        if (!session_has_case(session, i) || (kernel && kernel_case_refusal(kernel)))
            continue;
        char folder[PATH_MAX];
        session_dump_folder(session, i, folder);
        TRY(file_check_folder_writable(folder, error));
        TRY(dump_visit_paths(test_case, folder, check_dumped, self, error));
    }
    return ASSAY_OK;
}

assay_status guard_session(const session *session, const options *options, assay_error *error) {
    guard self = {0};
    return finish(&self, check_session(&self, session, options, error));
}
