// wgpu-native refuses subgroup ids in a workgroup of several dimensions, which the language allows.
// Such a workgroup is made flat, and its entry begins by working out the ids that it would have
// had.
#include <stdlib.h>

#include "backends/webgpu/language/scan.h"
#include "backends/webgpu/language/wgsl.h"
#include "base/array.h"

enum { MOST_IDS = 2 }; // the local one and the global one

// What a struct of built-in values gives to an entry.
typedef struct input_struct {
    char name[VALUE_WORD_BYTES]; // first, since it is the key
    char ids[MOST_IDS][VALUE_WORD_BYTES];
    int id_count;
    bool has_subgroup_ids;
} input_struct;

typedef struct struct_list {
    input_struct *structs; // sorted by name
    int count;
} struct_list;

typedef struct entry {
    text size;    // a vec3u
    text prelude; // statements, which open `scopes` blocks
    int scopes;
    bool has_subgroup_ids;
} entry;

// ---- Inputs ----

static bool is_subgroup_id(const wgsl_member *self) {
    return strcmp(self->builtin, "subgroup_id") == 0 ||
           strcmp(self->builtin, "subgroup_invocation_id") == 0;
}

static bool is_thread_id(const wgsl_member *self) {
    return strcmp(self->builtin, "local_invocation_id") == 0 ||
           strcmp(self->builtin, "global_invocation_id") == 0;
}

static int by_name(const void *first, const void *second) {
    return strcmp(first, second);
}

// False if there is no memory.
static bool list_structs(struct_list *self, const char *code) {
    for (expression_reader reader = {code}; wgsl_seek(&reader, "struct");) {
        input_struct next = {0};
        if (!expression_take_name(&reader, next.name) || !expression_take(&reader, "{"))
            continue;
        for (wgsl_member member; wgsl_read_member(&reader, &member);) {
            next.has_subgroup_ids |= is_subgroup_id(&member);
            if (is_thread_id(&member) && next.id_count < MOST_IDS)
                memcpy(next.ids[next.id_count++], member.name, sizeof member.name);
        }
        input_struct *grown = array_grow(self->structs, self->count, sizeof next);
        if (!grown)
            return false;
        self->structs = grown;
        self->structs[self->count++] = next;
    }
    if (self->count)
        qsort(self->structs, (size_t)self->count, sizeof *self->structs, by_name);
    return true;
}

static const input_struct *find_struct(const struct_list *self, const char *name) {
    if (self->count == 0)
        return NULL;
    return bsearch(name, self->structs, (size_t)self->count, sizeof *self->structs, by_name);
}

// ---- Entries ----

// In a flat workgroup, an id's x is the workgroup's x times its threads, plus the thread's index.
static void restore_id(entry *self, const char *holder, const char *member) {
    if (self->scopes == MOST_IDS)
        return; // the compiler will refuse an id that comes twice
    text_add(&self->prelude,
             "{ let assay_size = %s; let assay_id = %s%s; "
             "let assay_all = assay_size.x * assay_size.y * assay_size.z; "
             "let assay_index = assay_id.x %% assay_all; var assay_copy = %s; "
             "assay_copy%s = vec3u(assay_id.x / assay_all, assay_id.yz) * assay_size + "
             "vec3u(assay_index, assay_index / assay_size.x, "
             "assay_index / (assay_size.x * assay_size.y)) %% assay_size; let %s = assay_copy; ",
             text_string(&self->size), holder, member, holder, member, holder);
    self->scopes++;
}

static void read_parameters(entry *self, expression_reader *reader, const struct_list *structs) {
    for (wgsl_member parameter; wgsl_read_member(reader, &parameter);) {
        self->has_subgroup_ids |= is_subgroup_id(&parameter);
        if (is_thread_id(&parameter))
            restore_id(self, parameter.name, "");
        char name[VALUE_WORD_BYTES] = "";
        expression_take_name(&(expression_reader){parameter.type}, name);
        const input_struct *type = *parameter.builtin ? NULL : find_struct(structs, name);
        if (!type)
            continue;
        self->has_subgroup_ids |= type->has_subgroup_ids;
        for (int i = 0; i < type->id_count; i++) {
            words member = {""};
            string_append(member.string, sizeof member.string, ".%s", type->ids[i]);
            restore_id(self, parameter.name, member.string);
        }
    }
    reader->next = wgsl_closing(reader->next);
}

// `reader` is just inside an entry's @workgroup_size, and only moves on, so that nothing is read
// again for the next entry. If this one must be flattened, this writes it from `copied` to the end
// of its body, and returns that end. Otherwise it returns `copied`.
static const char *flatten(entry *self, expression_reader *reader, const struct_list *structs,
                           const char *copied, text *out) {
    const char *sizes = reader->next, *sizes_end = wgsl_closing(sizes);
    reader->next = sizes_end;
    char name[VALUE_WORD_BYTES];
    if (wgsl_add_workgroup_size(&self->size, sizes) < 2 || !wgsl_seek(reader, "fn") ||
        !expression_take_name(reader, name) || !expression_take(reader, "("))
        return copied;
    read_parameters(self, reader, structs);
    if (!self->has_subgroup_ids || !expression_take(reader, ")") || !expression_take(reader, "{"))
        return copied;
    const char *size = text_string(&self->size), *body = reader->next;
    reader->next = wgsl_closing(body);
    text_add(out, "%.*s%s.x * %s.y * %s.z", (int)(sizes - copied), copied, size, size, size);
    for (; sizes < sizes_end; sizes++)
        text_add(out, "%s", *sizes == '\n' ? "\n" : "");
    text_add(out, "%.*s%s{%.*s}", (int)(body - sizes_end), sizes_end, text_string(&self->prelude),
             (int)(reader->next - body), body);
    for (int i = 0; i < self->scopes; i++)
        text_add(out, "}");
    return reader->next;
}

assay_status wgsl_flatten_workgroups(text *code, assay_error *error) {
    const char *copied = text_string(code);
    struct_list structs = {0};
    text flat = {.failed = !list_structs(&structs, copied)};
    for (expression_reader reader = {copied};
         !flat.failed && wgsl_seek(&reader, "workgroup_size");) {
        entry next = {0};
        if (expression_take(&reader, "("))
            copied = flatten(&next, &reader, &structs, copied, &flat);
        flat.failed |= next.size.failed || next.prelude.failed;
        text_free(&next.size);
        text_free(&next.prelude);
    }
    text_add(&flat, "%s", copied);
    free(structs.structs);
    text_free(code);
    *code = flat;
    return code->failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}
