// wgpu-native refuses subgroup ids in a workgroup of several dimensions, which the language allows.
// Such a workgroup is made flat, and its entry begins by working out the ids that it would have
// had.
#include "runtime/custom.h"
#include "runtime/wgsl.h"

typedef struct entry {
    const char *code;
    text size;    // a vec3u
    text prelude; // statements, which open `scopes` blocks
    int scopes;
    bool has_subgroup_ids;
} entry;

// Appends code that is [begin, end) on one line.
static void add_on_one_line(text *out, const char *begin, const char *end) {
    for (; begin < end; begin++)
        text_add(out, "%c", *begin == '\n' ? ' ' : *begin);
}

// Reads what is in @workgroup_size(...). False if that is one number.
static bool read_size(entry *self, const char *next, const char *end) {
    int count = 0;
    text_add(&self->size, "vec3u(");
    for (; count < 3 && next + strspn(next, " \t\r\n") < end; count++) {
        const char *begin = next;
        while (next < end && *next != ',')
            next = *next == '(' ? wgsl_closing(next + 1) : next + 1;
        text_add(&self->size, "%su32(", count ? ", " : "");
        add_on_one_line(&self->size, begin, next);
        text_add(&self->size, ")");
        next += next < end;
    }
    text_add(&self->size, count == 2 ? ", 1u)" : ")");
    return count > 1;
}

// In a flat workgroup, an id's x is the workgroup's x times its threads, plus the thread's index.
static void restore_id(entry *self, const char *holder, const char *member) {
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

// Reads an entry's parameters, or the members of the struct that is its parameter `holder`.
static void read_inputs(entry *self, const char *begin, const char *holder) {
    expression_reader reader = {begin};
    do {
        char name[VALUE_WORD_BYTES], builtin[VALUE_WORD_BYTES] = "", type[VALUE_WORD_BYTES];
        while (expression_take(&reader, "@") && expression_take_name(&reader, name) &&
               expression_take(&reader, "(")) {
            const char *end = wgsl_closing(reader.next);
            if (strcmp(name, "builtin") == 0)
                expression_take_name(&reader, builtin);
            reader.next = end + (*end != 0);
        }
        if (!expression_take_name(&reader, name) || !expression_take(&reader, ":") ||
            !expression_take_name(&reader, type))
            return;
        reader.next += strcspn(reader.next, ",)}");
        const char *members = holder || *builtin ? NULL : wgsl_struct_members(self->code, type);
        if (members)
            read_inputs(self, members, name);
        self->has_subgroup_ids |=
            strcmp(builtin, "subgroup_id") == 0 || strcmp(builtin, "subgroup_invocation_id") == 0;
        words member = {""};
        if (holder)
            string_append(member.string, sizeof member.string, ".%s", name);
        if (strcmp(builtin, "local_invocation_id") == 0 ||
            strcmp(builtin, "global_invocation_id") == 0)
            restore_id(self, holder ? holder : name, member.string);
    } while (expression_take(&reader, ","));
}

// `sizes` is just inside an entry's @workgroup_size. If it must be flattened, this writes it from
// `copied` to the end of its body, and returns that end. Otherwise it returns `copied`.
static const char *flatten(entry *self, const char *copied, const char *sizes, text *out) {
    const char *sizes_end = wgsl_closing(sizes);
    expression_reader reader = {sizes_end};
    char name[VALUE_WORD_BYTES];
    if (!read_size(self, sizes, sizes_end) || !wgsl_seek(&reader, "fn") ||
        !expression_take_name(&reader, name) || !expression_take(&reader, "("))
        return copied;
    read_inputs(self, reader.next, NULL);
    reader.next = wgsl_closing(reader.next);
    if (!self->has_subgroup_ids || !expression_take(&reader, ")") || !expression_take(&reader, "{"))
        return copied;
    const char *size = text_string(&self->size), *body_end = wgsl_closing(reader.next);
    text_add(out, "%.*s%s.x * %s.y * %s.z", (int)(sizes - copied), copied, size, size, size);
    for (; sizes < sizes_end; sizes++)
        text_add(out, "%s", *sizes == '\n' ? "\n" : "");
    text_add(out, "%.*s%s{%.*s}", (int)(reader.next - sizes_end), sizes_end,
             text_string(&self->prelude), (int)(body_end - reader.next), reader.next);
    for (int i = 0; i < self->scopes; i++)
        text_add(out, "}");
    return body_end;
}

assay_status custom_flatten_workgroups(text *code, assay_error *error) {
    text flat = {0};
    const char *copied = text_string(code);
    for (expression_reader reader = {copied}; wgsl_seek(&reader, "workgroup_size");) {
        entry next = {code->data};
        if (reader.next >= copied && expression_take(&reader, "("))
            copied = flatten(&next, copied, reader.next, &flat);
        flat.failed |= next.size.failed || next.prelude.failed;
        text_free(&next.size);
        text_free(&next.prelude);
    }
    text_add(&flat, "%s", copied);
    text_free(code);
    *code = flat;
    return code->failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}
