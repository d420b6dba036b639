#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "simulator/core/library.h"

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static msl_host host;

static const void *constant_value(void *pipeline, int index) {
    const msl_pipeline *self = pipeline;
    for (int i = self->constant_count - 1; i >= 0; i--)
        if (self->constants[i].index == index)
            return self->constants[i].value;
    return NULL;
}

static void declare(void *pipeline, const msl_parameter *parameter) {
    msl_pipeline *self = pipeline;
    int count = self->reflection.argument_count++;
    self->regions[count] = parameter->is_present ? parameter->position : MSL_UNKNOWN_REGION;
    self->arguments[count] = (msl_argument){
        .name = parameter->name,
        .kind = parameter->is_threadgroup ? MSL_ARGUMENT_THREADGROUP : MSL_ARGUMENT_BUFFER,
        .index = parameter->index,
        .is_writable = parameter->is_writable,
        .is_reference = parameter->is_reference,
        .type = (msl_type)parameter->type,
        .size = parameter->size,
        .alignment = parameter->alignment,
    };
}

void pipeline_acquire(const msl_pipeline *self) {
    pthread_mutex_lock(&turn);
    host = (msl_host){.self = (void *)self, .constant_value = constant_value, .declare = declare};
    *self->host = &host;
    self->initialize();
}

void pipeline_release(void) {
    pthread_mutex_unlock(&turn);
}

// Values for constants that the source lacks are passed over, as Metal does.
static bool take_constants(msl_pipeline *self, const msl_library *library,
                           const msl_constant *given, int count, text *log) {
    self->constants = calloc((size_t)count + 1, sizeof *self->constants);
    for (int i = 0; self->constants && i < count; i++)
        for (int j = 0; j < msl_library_constant_count(library); j++) {
            const msl_constant *declared = msl_library_constant(library, j);
            if (given[i].name ? strcmp(given[i].name, declared->name) != 0
                              : given[i].index != declared->index)
                continue;
            if (given[i].type != declared->type) {
                text_add(log,
                         "the function constant '%s' has the MTLDataType %d, and its value has %d",
                         declared->name, (int)declared->type, (int)given[i].type);
                return false;
            }
            msl_constant *kept = &self->constants[self->constant_count++];
            *kept = given[i];
            kept->name = NULL;
            kept->index = declared->index;
        }
    return self->constants;
}

static bool load(msl_pipeline *self, const char *path, text *log) {
    static const struct {
        const char *name;
        size_t offset;
    } symbols[] = {
        {"__msl_entry", offsetof(msl_pipeline, entry)},
        {"__msl_describe", offsetof(msl_pipeline, describe)},
        {"__msl_initialize", offsetof(msl_pipeline, initialize)},
        {"__msl_host", offsetof(msl_pipeline, host)},
        {"__msl_image", offsetof(msl_pipeline, image)},
        {"__msl_sites", offsetof(msl_pipeline, sites)},
    };
    self->code = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const void *found = self->code ? dlsym(self->code, "__msl_facts") : NULL;
    if (found)
        memcpy(&self->facts, found, sizeof self->facts);
    for (size_t i = 0; found && i < sizeof symbols / sizeof *symbols; i++) {
        found = dlsym(self->code, symbols[i].name);
        memcpy((char *)self + symbols[i].offset, &found, sizeof found);
    }
    if (!found)
        text_add(log, "cannot load the kernel: %s", dlerror());
    return found;
}

static const msl_argument *argument_at(const msl_argument *arguments, int count,
                                       msl_argument_kind kind, int index) {
    for (int i = 0; i < count; i++)
        if (arguments[i].kind == kind && arguments[i].index == index)
            return &arguments[i];
    return NULL;
}

// An argument that names no index takes the first that is free.
static bool settle_arguments(msl_pipeline *self, text *log) {
    int declared = self->reflection.argument_count, count = 0;
    for (int i = 0; i < declared; i++) {
        msl_argument *own = &self->arguments[i];
        for (int index = 0; own->index < 0; index++)
            if (!argument_at(self->arguments, declared, own->kind, index))
                own->index = index;
    }
    for (int i = 0; i < declared; i++) {
        msl_argument own = self->arguments[i];
        if (self->regions[i] == MSL_UNKNOWN_REGION)
            continue;
        const msl_argument *other = argument_at(self->arguments, count, own.kind, own.index);
        if (other || own.index >= MSL_BUFFER_SLOTS) {
            text_add(log, "%s: error: in %s, '%s' has the index %d, ", text_string(&self->place),
                     self->name, own.name, own.index);
            if (other)
                text_add(log, "and so has '%s'", other->name);
            else
                text_add(log, "and the last is %d", MSL_BUFFER_SLOTS - 1);
            return false;
        }
        self->regions[count] = self->regions[i];
        self->arguments[count++] = own;
    }
    self->reflection.argument_count = count;
    return true;
}

static bool reflect(msl_pipeline *self, text *log) {
    msl_reflection *reflection = &self->reflection;
    *reflection =
        (msl_reflection){.arguments = self->arguments, .most_threads = self->facts.most_threads};
    pipeline_acquire(self);
    self->describe();
    pipeline_release();

    for (int i = 0; i < MSL_REGIONS; i++)
        reflection->threadgroup_bytes += (self->facts.array_bytes[i] + 15) / 16 * 16;
    if (reflection->threadgroup_bytes > MSL_MOST_THREADGROUP_BYTES) {
        text_add(log, "%s: error: %s takes %zu bytes of threadgroup memory, and the limit is %d",
                 text_string(&self->place), self->name, reflection->threadgroup_bytes,
                 MSL_MOST_THREADGROUP_BYTES);
        return false;
    }
    return settle_arguments(self, log);
}

static bool build(msl_pipeline *self, const msl_library *library, text *log) {
    file_path path;
    for (int i = 0; i < msl_library_function_count(library); i++)
        if (!strcmp(msl_library_function_name(library, i), self->name))
            return library_label_pipeline(library, i, self) &&
                   library_build_kernel(library, i, &path, log) && load(self, path.string, log);
    text_add(log, "the library has no kernel named '%s'", self->name);
    return false;
}

msl_pipeline *msl_pipeline_create(msl_library *library, const char *function,
                                  const msl_constant *constants, int constant_count,
                                  char **message) {
    text log = {0};
    msl_pipeline *self = calloc(1, sizeof *self);
    if (self)
        self->name = strdup(function);
    bool is_good = self && self->name &&
                   take_constants(self, library, constants, constant_count, &log) &&
                   build(self, library, &log) && reflect(self, &log);
    if (hand_over(is_good, &log, message))
        return self;
    msl_pipeline_free(self);
    return NULL;
}

void msl_pipeline_free(msl_pipeline *pipeline) {
    if (!pipeline)
        return;
    if (pipeline->code)
        dlclose(pipeline->code);
    free(pipeline->constants);
    free(pipeline->name);
    text_free(&pipeline->place);
    for (int i = 0; i < MSL_REGIONS; i++)
        free(pipeline->variable_names[i]);
    free(pipeline);
}

const msl_reflection *msl_pipeline_reflection(const msl_pipeline *pipeline) {
    return &pipeline->reflection;
}
