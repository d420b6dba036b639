// reference.py describes what it is sent and what it returns.
#include "harness/kernel_file/python.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/machine.h"
#include "base/sizes.h"

extern const embedded_file kernel_file_sources[];

enum { SHARED_DESCRIPTOR = 3, CHANNEL_DESCRIPTOR = 4 };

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

static const char *numpy_type(const kernel_tensor *tensor) {
    switch (tensor->type) {
    case ASSAY_I32: return tensor->is_unsigned ? "uint32" : "int32";
    case ASSAY_I64: return "int64";
    case ASSAY_I8: return "int8";
    case ASSAY_U8: return "uint8";
    case ASSAY_BOOL: return "bool";
    case ASSAY_F64: return "float64";
    default: return "float32";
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
        json_array_append_new(list, json_pack("[sos]", next->name, shape, numpy_type(next)));
    }
    return list;
}

json_t *python_values(const kernel_case *self) {
    json_t *values = json_object();
    for (int i = 0; i < self->scope.count; i++)
        json_object_set_new(values, self->variables[i].name, as_json(self->variables[i].value));
    return values;
}

// To be freed. NULL if memory ran out, or the script's path is not UTF-8.
static char *write_request(const kernel_case *self) {
    json_t *request =
        json_pack("{ss ss so so so}", "script", self->outside.script, "function",
                  self->outside.function, "values", python_values(self), "inputs",
                  list_tensors(self, is_read), "outputs", list_tensors(self, is_written));
    char *dumped = json_dumps(request, 0);
    json_decref(request);
    return dumped;
}

// The outputs come first, since they are the wider.
static assay_status share_memory(python *self, const kernel_case *owner, int file,
                                 assay_error *error) {
    const kernel_tensor *end = owner->tensors + owner->tensor_count;
    for (const kernel_tensor *next = owner->tensors; next < end; next++)
        self->shared_bytes +=
            is_written(next) * (size_t)next->count * sizeof(double) +
            is_read(next) * (size_t)python_input_floats(next->type, next->count) * sizeof(float);
    // Writing it, where growing it would leave a hole, makes a full disk an error and not a signal.
    static const char zeros[64 * KIB];
    bool is_whole = true;
    for (size_t done = 0; done < self->shared_bytes && is_whole; done += sizeof zeros)
        is_whole = write(file, zeros, sizeof zeros) == sizeof zeros;
    char *memory = is_whole
                       ? mmap(NULL, self->shared_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                       : MAP_FAILED;
    if (memory == MAP_FAILED)
        return FAIL(error, ASSAY_ERROR_FILE,
                    "cannot make a temporary file of %s for the reference: %s",
                    bytes_in_words((double)self->shared_bytes).string, strerror(errno));
    self->shared = memory;
    double *output = self->shared;
    for (const kernel_tensor *next = owner->tensors; next < end; next++) {
        if (is_written(next)) {
            self->outputs[next->operand] = output;
            output += next->count;
        }
    }
    float *input = (float *)output;
    for (const kernel_tensor *next = owner->tensors; next < end; next++) {
        if (is_read(next)) {
            self->inputs[next->operand] = input;
            input += python_input_floats(next->type, next->count);
        }
    }
    return ASSAY_OK;
}

static assay_status spawn(python *self, const char *program, char *request, int file,
                          assay_error *error) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
        return FAIL(error, ASSAY_ERROR_MEMORY, "cannot talk to Python: %s", strerror(errno));
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    // Above the numbers that they are to have, so that neither replaces the other.
    int far_end = fcntl(ends[1], F_DUPFD_CLOEXEC, CHANNEL_DESCRIPTOR + 1);
    int shared = fcntl(file, F_DUPFD_CLOEXEC, CHANNEL_DESCRIPTOR + 1);
    close(ends[1]);
    char *const arguments[] = {
        (char *)program, "-B", "-c", (char *)embedded_text(kernel_file_sources, "reference.py"),
        request,         NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, shared, SHARED_DESCRIPTOR);
    posix_spawn_file_actions_adddup2(&actions, far_end, CHANNEL_DESCRIPTOR);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO); // which may be JSON
    pid_t process;
    int failure = posix_spawnp(&process, program, &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(far_end);
    close(shared);
    if (failure) {
        close(ends[0]);
        return FAIL(error, ASSAY_ERROR_FILE, "cannot run %s: %s; name a Python with --python",
                    program, strerror(failure));
    }
    self->process = process;
    self->channel = ends[0];
    return ASSAY_OK;
}

assay_status python_start(python *self, const kernel_case *owner, assay_error *error) {
    *self = (python){0};
    FILE *file = tmpfile();
    if (!file)
        return FAIL(error, ASSAY_ERROR_FILE, "cannot make a temporary file: %s", strerror(errno));
    char *request = write_request(owner);
    assay_status status = request ? share_memory(self, owner, fileno(file), error)
                                  : REFUSE(error, "the script's path is not UTF-8");
    if (status == ASSAY_OK)
        status = spawn(self, owner->host->python, request, fileno(file), error);
    free(request);
    fclose(file);
    return status;
}

void python_stop(python *self) {
    if (self->process) {
        close(self->channel); // which ends it
        while (waitpid(self->process, NULL, 0) < 0 && errno == EINTR) {
        }
    }
    if (self->shared)
        munmap(self->shared, self->shared_bytes);
    *self = (python){0};
}

assay_status python_call(python *self, bool is_required, unsigned *events, assay_error *error) {
    uint8_t byte = is_required;
    ssize_t got = send(self->channel, &byte, 1, MSG_NOSIGNAL);
    while (got == 1 && (got = recv(self->channel, &byte, 1, 0)) < 0 && errno == EINTR)
        got = 1;
    *events = byte;
    return got == 1 ? ASSAY_OK : FAIL(error, ASSAY_ERROR_FILE, "the Python reference failed");
}
