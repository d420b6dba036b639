// `--compile-only` for Python. Triton and its like compile a kernel only when it is first called.
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>

#include "base/machine.h"
#include "harness/kernel_file/function.h"
#include "harness/kernel_file/lines.h"

extern const embedded_file kernel_file_sources[];

enum { DOES_NOT_COMPILE = 10, LACKS_ENTRY = 11 }; // the statuses of syntax.py

static assay_status run_python(const kernel_case *self, FILE *output, int *code,
                               assay_error *error) {
    const char *program = self->host->python;
    const char *const arguments[] = {program,
                                     "-I",
                                     "-c",
                                     embedded_text(kernel_file_sources, "syntax.py"),
                                     self->file->source_path,
                                     self->launches[0].entry,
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
    assay_status status = run_python(self, output, &code, error);
    char printed[4096] = "";
    if (fseek(output, 0, SEEK_SET) == 0)
        printed[fread(printed, 1, sizeof printed - 1, output)] = 0;
    fclose(output);
    TRY(status);
    size_t length = strcspn(printed, "\n");
    string_append(report->compiler.string, sizeof report->compiler.string, "%.*s", (int)length,
                  printed);
    text_add(&report->messages, "%s", printed + length + (printed[length] != 0));
    switch (code) {
    case 0: return ASSAY_OK;
    case DOES_NOT_COMPILE:
        return FAIL(error, ASSAY_ERROR_COMPILE, "%s", text_string(&report->messages));
    case LACKS_ENTRY: return REFUSE(error, "the source has no entry %s", self->launches[0].entry);
    default: return FAIL(error, ASSAY_ERROR_FILE, "%s failed to read the file", self->host->python);
    }
}
