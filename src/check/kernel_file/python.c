// Running reference.py, which describes what it is sent and what it returns.
#include <errno.h>
#include <jansson.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/machine.h"
#include "check/kernel_file/lines.h"

extern const embedded_file kernel_file_sources[];

enum { EXCHANGE_DESCRIPTOR = 3 };

static bool is_read(const kernel_tensor *tensor) {
    return tensor->role == ROLE_IN || tensor->role == ROLE_INOUT;
}

static bool is_written(const kernel_tensor *tensor) {
    return tensor->role == ROLE_OUT || tensor->role == ROLE_INOUT;
}

static json_t *as_json(value self) {
    switch (self.kind) {
    case VALUE_INTEGER: return json_integer(self.integer);
    case VALUE_BOOL: return json_boolean(self.integer);
    case VALUE_REAL: return json_real(self.real);
    default: return json_string(self.word);
    }
}

static json_t *list_tensors(const kernel_case *self, bool wanted(const kernel_tensor *)) {
    json_t *list = json_array();
    for (const kernel_tensor *next = self->tensors; next < self->tensors + self->tensor_count;
         next++) {
        if (!wanted(next))
            continue;
        json_t *shape = json_array();
        for (int axis = 0; axis < next->rank; axis++)
            json_array_append_new(shape, json_integer(next->shape[axis]));
        static const char *const types[] = {
            [HOLDS_VALUES] = "float32", [HOLDS_I32_BITS] = "int32", [HOLDS_U32_BITS] = "uint32"};
        json_array_append_new(list, json_pack("[sos]", next->name, shape, types[next->holding]));
    }
    return list;
}

// To be freed. NULL if memory ran out, or the script's path is not UTF-8.
static char *write_request(const kernel_case *self) {
    json_t *values = json_object();
    for (int i = 0; i < self->scope.count; i++)
        json_object_set_new(values, self->variables[i].name, as_json(self->variables[i].value));
    json_t *request =
        json_pack("{ss ss so so so}", "script", self->outside.script, "function",
                  self->outside.function, "values", values, "inputs", list_tensors(self, is_read),
                  "outputs", list_tensors(self, is_written));
    char *dumped = json_dumps(request, 0);
    json_decref(request);
    return dumped;
}

static assay_status spawn_and_wait(const char *python, char *request, int exchange,
                                   assay_error *error) {
    char *const arguments[] = {
        (char *)python, "-B", "-c", (char *)embedded_text(kernel_file_sources, "reference.py"),
        request,        NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, exchange, EXCHANGE_DESCRIPTOR);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO); // which may be JSON
    pid_t child;
    int failure = posix_spawnp(&child, python, &actions, NULL, arguments, environ), status = 0;
    posix_spawn_file_actions_destroy(&actions);
    if (failure)
        return FAIL(error, ASSAY_ERROR_FILE, "cannot run %s: %s; name a Python with --python",
                    python, strerror(failure));
    if (waitpid(child, &status, 0) != child || status != 0)
        return FAIL(error, ASSAY_ERROR_FILE, "the Python reference failed");
    return ASSAY_OK;
}

static assay_status exchange_tensors(kernel_case *self, op_inputs inputs, char *request,
                                     FILE *exchange, assay_error *error) {
    const kernel_tensor *end = self->tensors + self->tensor_count;
    for (const kernel_tensor *next = self->tensors; next < end; next++)
        if (is_read(next))
            fwrite(inputs[next->operand], sizeof(float), (size_t)next->count, exchange);
    if (fflush(exchange) != 0 || ferror(exchange) || fseek(exchange, 0, SEEK_SET) != 0)
        return FAIL(error, ASSAY_ERROR_FILE, "cannot write the reference's inputs: %s",
                    strerror(errno));
    TRY(spawn_and_wait(self->host->python, request, fileno(exchange), error));
    bool whole = lseek(fileno(exchange), 0, SEEK_SET) == 0; // the child has moved it
    for (const kernel_tensor *next = self->tensors; next < end && whole; next++) {
        if (!is_written(next))
            continue;
        double **results = &self->outside.results[next->operand];
        if (!*results && !(*results = malloc((size_t)next->count * sizeof **results)))
            return FAIL_NO_MEMORY(error);
        whole =
            fread(*results, sizeof **results, (size_t)next->count, exchange) == (size_t)next->count;
    }
    return whole ? ASSAY_OK : FAIL(error, ASSAY_ERROR_FILE, "the Python reference gave no results");
}

assay_status run_python(kernel_case *self, op_inputs inputs, assay_error *error) {
    FILE *exchange = tmpfile();
    if (!exchange)
        return FAIL(error, ASSAY_ERROR_FILE, "cannot make a temporary file: %s", strerror(errno));
    setvbuf(exchange, NULL, _IONBF, 0); // two processes share its position
    char *request = write_request(self);
    assay_status status = request ? exchange_tensors(self, inputs, request, exchange, error)
                                  : REFUSE(error, "the script's path is not UTF-8");
    free(request);
    fclose(exchange);
    return status;
}
