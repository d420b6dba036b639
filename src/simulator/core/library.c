#include "simulator/core/library.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/hash.h"
#include "simulator/core/translation.h"

// A library with more kernels than this has each compiled only when a pipeline asks for it.
enum { MOST_KERNELS_AT_ONCE = 8 };

struct msl_library {
    toolchain tools;
    text preprocessed;
    uint64_t key;
    translation translation;
    msl_constant *constants;
    int constant_count;
};

bool hand_over(bool is_good, text *log, char **message) {
    if (!is_good) {
        while (log->length && log->data[log->length - 1] == '\n')
            log->data[--log->length] = 0;
        *message = strdup(log->length ? log->data : "out of host memory");
    }
    text_free(log);
    return is_good;
}

// The bitcode that has a kernel's entry. For -1, any that has the function constants.
static bool compile(const msl_library *self, int kernel, file_path *path, text *log) {
    int first = 0, end = self->translation.kernel_count;
    if (end > MOST_KERNELS_AT_ONCE) {
        first = kernel < 0 ? 0 : kernel;
        end = kernel + 1;
    }
    *path = toolchain_file(&self->tools, hash_bytes(self->key, &end, sizeof end), "bc");
    if (access(path->string, R_OK) == 0)
        return true;

    text code = {0};
    translation_write(&self->translation, first, end, &code);
    file_path scratch = toolchain_scratch(&self->tools, "bc");
    ir_file file = {0};
    bool is_good = !code.failed && toolchain_compile(&self->tools, &code, scratch.string, log) &&
                   ir_open(scratch.string, &file, log) && bitcode_inspect(file.module, log);
    ir_close(&file);
    text_free(&code);
    return toolchain_keep(is_good, scratch.string, path->string, log);
}

static int element_of(ir array, unsigned index) {
    return (int)llvm.ConstIntGetSExtValue(
        llvm.GetAggregateElement(llvm.GetInitializer(array), index));
}

static bool list_constants(msl_library *self, const char *bitcode, text *log) {
    static const char prefix[] = "__msl_constant_";
    if (!self->translation.constant_count)
        return true;
    self->constants = calloc((size_t)self->translation.constant_count, sizeof *self->constants);
    ir_file file = {0};
    bool is_good = self->constants && ir_open(bitcode, &file, log);
    for (ir global = is_good ? llvm.GetFirstGlobal(file.module) : NULL;
         global && is_good && self->constant_count < self->translation.constant_count;
         global = llvm.GetNextGlobal(global)) {
        if (strncmp(ir_name(global), prefix, strlen(prefix)) != 0)
            continue;
        msl_constant *own = &self->constants[self->constant_count++];
        *own = (msl_constant){.name = strdup(ir_name(global) + strlen(prefix)),
                              .index = element_of(global, 0),
                              .type = (msl_type)element_of(global, 1)};
        is_good = own->name;
        for (const msl_constant *other = self->constants; is_good && other < own; other++)
            if (other->index == own->index) {
                text_add(log,
                         "error: the function constants '%s' and '%s' both have the index %d\n",
                         other->name, own->name, own->index);
                is_good = false;
            }
    }
    ir_close(&file);
    return is_good;
}

static bool read_source(msl_library *self, const msl_source *source, text *log) {
    if (!toolchain_open(source->cache_folder, &self->tools, log) ||
        !toolchain_preprocess(&self->tools, source, &self->preprocessed, log))
        return false;
    // The lines before the source's own name a scratch file.
    const char *whole = text_string(&self->preprocessed), *own = strstr(whole, "\"<macros>\"");
    self->key = hash_string(HASH_START, own ? own : whole);
    file_path bitcode;
    return translation_make(whole, log, &self->translation) && compile(self, -1, &bitcode, log) &&
           list_constants(self, bitcode.string, log);
}

msl_library *msl_library_compile(const msl_source *source, char **message) {
    text log = {0};
    msl_library *self = calloc(1, sizeof *self);
    if (hand_over(self && read_source(self, source, &log), &log, message))
        return self;
    msl_library_free(self);
    return NULL;
}

void msl_library_free(msl_library *library) {
    if (!library)
        return;
    for (int i = 0; i < library->constant_count; i++)
        free((char *)library->constants[i].name);
    free(library->constants);
    translation_free(&library->translation);
    text_free(&library->preprocessed);
    free(library);
}

int msl_library_function_count(const msl_library *library) {
    return library->translation.kernel_count;
}

const char *msl_library_function_name(const msl_library *library, int index) {
    return text_string(&library->translation.kernels[index].name);
}

int msl_library_constant_count(const msl_library *library) {
    return library->constant_count;
}

const msl_constant *msl_library_constant(const msl_library *library, int index) {
    return &library->constants[index];
}

bool library_label_pipeline(const msl_library *self, int kernel, msl_pipeline *pipeline) {
    const tokens *source = &self->translation.tokens;
    const kernel_entry *entry = &self->translation.kernels[kernel];
    char **names = pipeline->variable_names + MSL_MOST_ARGUMENTS;
    for (int i = 0; i < entry->variables.count; i++) {
        const token *name = &source->at[entry->variables.names[i]];
        names[i] = strndup(name->start, (size_t)name->length);
        if (!names[i])
            return false;
    }
    tokens_add_place(source, entry->place, &pipeline->place);
    return !pipeline->place.failed;
}

bool library_build_kernel(const msl_library *self, int kernel, file_path *path, text *log) {
    *path = toolchain_file(&self->tools, hash_bytes(self->key, &kernel, sizeof kernel), "so");
    if (access(path->string, R_OK) == 0)
        return true;
    file_path bitcode, object = toolchain_scratch(&self->tools, "o");
    file_path scratch = toolchain_scratch(&self->tools, "so");
    ir_file file = {0};
    bool is_good = compile(self, kernel, &bitcode, log) && ir_open(bitcode.string, &file, log) &&
                   bitcode_build(&self->tools, &file, kernel, object.string, log) &&
                   toolchain_link(&self->tools, object.string, scratch.string, log);
    ir_close(&file);
    unlink(object.string);
    return toolchain_keep(is_good, scratch.string, path->string, log);
}
