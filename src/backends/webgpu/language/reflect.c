// As much reading of a user's WGSL as it takes to bind it. wgpu-native has no reflection, and its
// automatic layouts drop the bindings that an entry does not use.
#include <stdlib.h>

#include "backends/webgpu/language/module.h"
#include "backends/webgpu/language/wgsl.h"
#include "base/sizes.h"

// The number in @name(NUMBER) between `begin` and `end`; -1 if there is none.
static int attribute(wgsl_module *module, const char *begin, const char *end, const char *name) {
    expression_reader reader = {begin};
    if (!wgsl_seek(&reader, name) || reader.next > end || !expression_take(&reader, "("))
        return -1;
    int64_t number = wgsl_evaluate_argument(module, reader.next);
    return number >= 0 && number < 1000 ? (int)number : -1;
}

static bool is_32_bits(const char *type) {
    return strchr("uif", *type) && strcmp(type + 1, "32") == 0;
}

// Reads a 32-bit scalar or a vector of them, and gives its count of lanes; 0 for any other type.
static int read_lanes(expression_reader *reader, char type[VALUE_WORD_BYTES]) {
    if (!expression_take_name(reader, type))
        return 0;
    if (is_32_bits(type))
        return 1;
    if (strncmp(type, "vec", 3) != 0 || type[3] < '2' || type[3] > '4' || type[4] == 'h')
        return 0;
    char lane[VALUE_WORD_BYTES];
    bool whole =
        !expression_take(reader, "<") ||
        (expression_take_name(reader, lane) && is_32_bits(lane) && expression_take(reader, ">"));
    return whole ? type[3] - '0' : 0;
}

// Where the last member of the type at `reader` ends; 0 if it holds more than scalars and vectors.
static int64_t measure_uniform(const char *code, expression_reader reader) {
    char type[VALUE_WORD_BYTES] = "", name[VALUE_WORD_BYTES];
    int64_t bytes = 4 * read_lanes(&reader, type);
    if (bytes || !(reader.next = wgsl_struct_members(code, type)))
        return bytes;
    while (expression_take_name(&reader, name) && expression_take(&reader, ":")) {
        int lanes = read_lanes(&reader, name);
        if (lanes == 0)
            return 0;
        bytes = round_up(bytes, 4 * next_power_of_two(lanes)) + 4 * lanes;
        expression_take(&reader, ",");
    }
    return expression_take(&reader, "}") ? bytes : 0;
}

typedef struct declarations {
    int storage_count, uniform_count;
    custom_argument storage[CUSTOM_MAX_ARGUMENTS], uniform;
} declarations;

static assay_status list_declarations(wgsl_module *module, declarations *self, assay_error *error) {
    const char *code = module->code;
    for (expression_reader reader = {code}; wgsl_seek(&reader, "var");) {
        if (!expression_take(&reader, "<"))
            continue;
        bool is_uniform = expression_take(&reader, "uniform");
        if (!is_uniform && !expression_take(&reader, "storage"))
            continue;
        const char *inside = reader.next;
        custom_argument found = {0};
        found.writable = expression_take(&reader, ",") && expression_take(&reader, "read_write");
        reader.next += strcspn(reader.next, ">");
        if (!expression_take(&reader, ">") || !expression_take_name(&reader, found.name) ||
            !expression_take(&reader, ":"))
            continue; // the compiler will say what is wrong
        if (is_uniform && self->uniform_count++)
            continue; // there may be one, so the others are only counted
        const char *begin = wgsl_declaration_start(code, inside);
        found.group = attribute(module, begin, inside, "group");
        found.binding = attribute(module, begin, inside, "binding");
        if (found.group < 0 || found.group >= WGSL_MAX_GROUPS || found.binding < 0)
            return REFUSE(error, "%s needs a constant @group below %d and @binding below 1000",
                          found.name, WGSL_MAX_GROUPS);
        if (self->storage_count == CUSTOM_MAX_ARGUMENTS - 1)
            return REFUSE(error, "there are more than %d bindings", self->storage_count);
        found.bytes = is_uniform ? measure_uniform(code, reader) : 0;
        *(is_uniform ? &self->uniform : &self->storage[self->storage_count++]) = found;
    }
    return ASSAY_OK;
}

static assay_status find_declarations(const char *code, declarations *self, assay_error *error) {
    wgsl_module module;
    assay_status status = wgsl_module_read(&module, code, error);
    if (status == ASSAY_OK)
        status = list_declarations(&module, self, error);
    free(module.declarations);
    return status;
}

static int by_group_and_binding(const void *first, const void *second) {
    const custom_argument *a = first, *b = second;
    return a->group != b->group ? a->group - b->group : a->binding - b->binding;
}

assay_status wgsl_bind(custom_launch *self, assay_error *error) {
    const char *code = text_string(&self->source->text);
    declarations found = {0};
    TRY(find_declarations(code, &found, error));
    qsort(found.storage, (size_t)found.storage_count, sizeof *found.storage, by_group_and_binding);
    if (found.storage_count != self->argument_count)
        return REFUSE(
            error, "the tensors take %d storage bindings (%s), but the source has %d (%s)",
            self->argument_count, custom_names(self->arguments, self->argument_count).string,
            found.storage_count, custom_names(found.storage, found.storage_count).string);
    if (found.uniform_count != (self->value_bytes > 0))
        return REFUSE(error, "the params take %d uniform bindings, but the source has %d",
                      self->value_bytes > 0, found.uniform_count);
    if (found.uniform.bytes &&
        (self->value_bytes < found.uniform.bytes ||
         self->value_bytes > found.uniform.bytes + (self->pads_values ? 15 : 0)))
        return REFUSE(error, "the params take %d bytes, but the uniform %s has %d",
                      self->value_bytes, found.uniform.name, (int)found.uniform.bytes);

    for (int i = 0; i < self->argument_count; i++) {
        custom_argument *next = &self->arguments[i];
        next->group = found.storage[i].group;
        next->binding = found.storage[i].binding;
        next->writable = found.storage[i].writable;
        memcpy(next->declared, found.storage[i].name, sizeof next->declared);
    }
    found.uniform.home = CUSTOM_VALUES;
    found.uniform.bytes = round_up(self->value_bytes, 16);
    if (found.uniform_count)
        self->arguments[self->argument_count++] = found.uniform;
    return ASSAY_OK;
}

static assay_status declare_writable(text *code, const char *wanted, assay_error *error) {
    wgsl_editor editor = {text_string(code)};
    for (expression_reader reader = {editor.copied}; wgsl_seek(&reader, "storage");) {
        expression_reader name = {reader.next + strcspn(reader.next, ">")};
        if (expression_take(&name, ">") && expression_take(&name, wanted)) {
            text_add(wgsl_edit_at(&editor, reader.next), ", read_write");
            wgsl_edit_skip(&editor, reader.next + strcspn(reader.next, ">"));
            break;
        }
        reader = name;
    }
    return wgsl_edit_finish(&editor, code, error);
}

assay_status wgsl_share_scratch(text *code, custom_launch *self, assay_error *error) {
    bool is_written = false;
    for (int i = 0; i < self->argument_count; i++)
        is_written |= self->arguments[i].home == CUSTOM_SCRATCH && self->arguments[i].writable;
    for (int i = 0; i < self->argument_count && is_written; i++) {
        custom_argument *next = &self->arguments[i];
        if (next->home != CUSTOM_SCRATCH || next->writable)
            continue;
        next->writable = true;
        TRY(declare_writable(code, next->declared, error));
    }
    return ASSAY_OK;
}

assay_status wgsl_declare(custom_launch *self, assay_error *error) {
    declarations found = {0};
    TRY(find_declarations(text_string(&self->source->text), &found, error));
    memcpy(self->arguments, found.storage, sizeof found.storage);
    self->argument_count = found.storage_count;
    found.uniform.home = CUSTOM_VALUES;
    if (found.uniform_count)
        self->arguments[self->argument_count++] = found.uniform;
    return ASSAY_OK;
}

assay_status wgsl_check_entry(custom_launch *self, assay_error *error) {
    char name[VALUE_WORD_BYTES] = "", names[256] = "";
    int count = 0;
    for (expression_reader reader = {text_string(&self->source->text)};
         wgsl_seek(&reader, "workgroup_size") && wgsl_seek(&reader, "fn"); count++) {
        if (!expression_take_name(&reader, name) || !expression_take(&reader, "(") ||
            strcmp(name, self->entry) == 0)
            return ASSAY_OK; // a name that cannot be read is left to the compiler
        string_append_item(names, sizeof names, name);
    }
    if (count == 0 || (count == 1 && !*self->entry))
        return ASSAY_OK;
    return *self->entry
               ? REFUSE(error, "the source has no entry %.80s; it has %s", self->entry, names)
               : REFUSE(error, "the source has %d kernels: %s; name the entry", count, names);
}
