// `--compile-only` for Python. Triton and its like compile a kernel only when it is first called.
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>

#include "base/machine.h"
#include "harness/kernel_file/function.h"
#include "harness/kernel_file/lines.h"

extern const embedded_file kernel_file_sources[];

enum { DOES_NOT_COMPILE = 10, BAD_ENTRY = 11 }; // the statuses of syntax.py

// What the entry may ask for.
static void list_names(const kernel_case *self, text *names) {
    for (int i = 0; i < self->tensor_count; i++)
        text_add(names, "%s ", self->tensors[i].name);
    for (int i = 0; i < self->scope.count; i++)
        text_add(names, "%s ", self->variables[i].name);
}

static assay_status run_python(const kernel_case *self, const char *names, FILE *output, int *code,
                               assay_error *error) {
    const char *program = self->host->python;
    const char *const arguments[] = {program,
                                     "-I",
                                     "-c",
                                     embedded_text(kernel_file_sources, "syntax.py"),
                                     self->file->source_path,
                                     self->launches[0].entry,
                                     names,
                                     NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fileno(output), fileno(stdout));
    pid_t process;
    int failure =
        posix_spawnp(&process, program, &actions, NULL, (char *const *)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (failure)
        return FAIL(error, ASSAY_ERROR_FILE, "cannot run %s: %s; name a Python with --python",
                    program, strerror(failure));
    int status = -1;
    waitpid(process, &status, 0);
    *code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    return ASSAY_OK;
}

assay_status function_compile(const kernel_case *self, compile_report *report, assay_error *error) {
    FILE *output = tmpfile();
    if (!output)
        return FAIL(error, ASSAY_ERROR_FILE, "cannot make a temporary file");
    int code = -1;
    text names = {0};
    list_names(self, &names);
    assay_status status = names.failed
                              ? FAIL_NO_MEMORY(error)
                              : run_python(self, text_string(&names), output, &code, error);
    text_free(&names);
    char printed[4096] = "";
    if (fseek(output, 0, SEEK_SET) == 0)
        printed[fread(printed, 1, sizeof printed - 1, output)] = 0;
    fclose(output);
    TRY(status);
    size_t length = strcspn(printed, "\n");
    string_append(report->compiler.string, sizeof report->compiler.string, "%.*s", (int)length,
                  printed);
    const char *message = printed + length + (printed[length] != 0);
    if (code == BAD_ENTRY)
        return REFUSE(error, "%s", message);
    text_add(&report->messages, "%s", message);
    switch (code) {
    case 0: return ASSAY_OK;
    case DOES_NOT_COMPILE:
        return FAIL(error, ASSAY_ERROR_COMPILE, "%s", text_string(&report->messages));
    default: return FAIL(error, ASSAY_ERROR_FILE, "%s failed to read the file", self->host->python);
    }
}
