// WGSL promises that workgroup memory starts as zeros, and wgpu-native leaves that out. So an entry
// begins by calling a function in which its threads share the clearing, as they do in a browser.
#include <stdlib.h>

#include "backends/webgpu/language/module.h"
#include "backends/webgpu/language/wgsl.h"

enum { MOST_ADDED_BYTES = 1 << 20 }; // structs within structs multiply

// A way into a variable: `name.member[...]...`.
typedef struct path {
    int count;
    struct {
        const char *member; // or else it is an array's index
        const char *length;
    } parts[WGSL_MOST_DEPTH];
} path;

// Appends the product of the lengths of the arrays from part `first` on.
static void add_count(text *out, const path *self, int first) {
    text_add(out, "(1u");
    for (int i = first; i < self->count; i++) {
        if (self->parts[i].member)
            continue;
        text_add(out, " * u32(");
        wgsl_add_on_one_line(out, self->parts[i].length, wgsl_argument_end(self->parts[i].length));
        text_add(out, ")");
    }
    text_add(out, ")");
}

// One loop clears the same part of every element, with neighbouring threads on neighbouring ones.
static void clear_parts(text *out, const path *self, wgsl_type type) {
    text_add(out, "for (var assay_at = assay_index; assay_at < ");
    add_count(out, self, 0);
    text_add(out, "; assay_at += assay_threads) { %s", type.is_atomic ? "atomicStore(&" : "");
    for (int i = 0; i < self->count; i++) {
        if (self->parts[i].member) {
            text_add(out, "%s%s", i ? "." : "", self->parts[i].member);
            continue;
        }
        text_add(out, "[assay_at %% ");
        add_count(out, self, i);
        text_add(out, " / ");
        add_count(out, self, i + 1);
        text_add(out, "]");
    }
    text_add(out, type.is_atomic ? ", 0" : " = ");
    if (!type.is_atomic)
        wgsl_add_on_one_line(out, type.begin, wgsl_argument_end(type.begin));
    text_add(out, "%s); } ", type.is_atomic ? "" : "(");
}

static void clear(text *out, const wgsl_module *module, path *self, const char *type_at) {
    wgsl_type type = wgsl_read_type(module, type_at);
    if (out->length > MOST_ADDED_BYTES)
        return;
    if (self->count == WGSL_MOST_DEPTH || (!type.members && !type.length)) {
        clear_parts(out, self, type);
        return;
    }
    int last = self->count++;
    self->parts[last].member = NULL;
    self->parts[last].length = type.length;
    if (type.length)
        clear(out, module, self, type.element);
    wgsl_member member;
    for (expression_reader reader = {type.members};
         type.members && wgsl_read_member(&reader, &member);) {
        self->parts[last].member = member.name;
        clear(out, module, self, member.type);
    }
    self->parts[--self->count].member = NULL;
}

// Appends what gives an entry its local_invocation_index, if one of its parameters does.
static void find_index(text *out, const wgsl_module *module, expression_reader reader) {
    static const char wanted[] = "local_invocation_index";
    for (wgsl_member parameter, member; !out->length && wgsl_read_member(&reader, &parameter);) {
        if (strcmp(parameter.builtin, wanted) == 0)
            text_add(out, "%s", parameter.name);
        expression_reader members = {wgsl_read_type(module, parameter.type).members};
        while (members.next && wgsl_read_member(&members, &member))
            if (strcmp(member.builtin, wanted) == 0)
                text_add(out, "%s.%s", parameter.name, member.name);
    }
}

// The function goes on the line where the entry begins.
static void edit_entry(wgsl_editor *editor, const wgsl_module *module,
                       const wgsl_declaration *entry, const char *loops) {
    const char *start = wgsl_declaration_start(module->code, entry->rest);
    expression_reader size = {start}, parameters = {entry->rest};
    if (!wgsl_seek(&size, "workgroup_size") || size.next > entry->rest ||
        !expression_take(&size, "(") || !expression_take(&parameters, "("))
        return;
    expression_reader body = {wgsl_closing(parameters.next)};
    if (!expression_take(&body, ")") || !expression_take(&body, "{"))
        return;
    text *out = wgsl_edit_at(editor, start);
    text_add(out, " fn assay_zero_%s(assay_index: u32) { let assay_size = ", entry->name);
    wgsl_add_workgroup_size(out, size.next);
    text_add(out,
             "; let assay_threads = assay_size.x * assay_size.y * assay_size.z; %s"
             "workgroupBarrier(); } ",
             loops);
    text index = {0};
    find_index(&index, module, parameters);
    if (!index.length) {
        text_add(&index, "assay_thread");
        text_add(wgsl_edit_at(editor, parameters.next),
                 "@builtin(local_invocation_index) assay_thread: u32, ");
    }
    text_add(wgsl_edit_at(editor, body.next), " assay_zero_%s(%s);", entry->name,
             text_string(&index));
    out->failed |= index.failed;
    text_free(&index);
}

static assay_status zero_entry(text *code, wgsl_module *module, wgsl_declaration *entry,
                               assay_error *error) {
    words function = {""};
    string_append(function.string, sizeof function.string, "assay_zero_%s(", entry->name);
    if (strstr(module->code, function.string))
        return ASSAY_OK;
    wgsl_reach(module, entry);
    text loops = {0};
    for (int i = 0; i < module->count; i++) {
        const wgsl_declaration *next = &module->declarations[i];
        if (next->is_workgroup && next->is_reached && wgsl_type_of(next))
            clear(&loops, module, &(path){1, {{.member = next->name}}}, wgsl_type_of(next));
    }
    wgsl_editor editor = {module->code, {.failed = loops.failed}};
    size_t added = loops.length;
    if (added)
        edit_entry(&editor, module, entry, text_string(&loops));
    text_free(&loops);
    TRY(wgsl_edit_finish(&editor, code, error));
    return added > MOST_ADDED_BYTES
               ? REFUSE(error, "the workgroup's variables have too many members to clear")
               : ASSAY_OK;
}

assay_status wgsl_zero_workgroup(text *code, const char *entry, assay_error *error) {
    wgsl_module module;
    assay_status status = wgsl_module_read(&module, text_string(code), error);
    wgsl_declaration *found = status == ASSAY_OK ? wgsl_find_entry(&module, entry) : NULL;
    if (found)
        status = zero_entry(code, &module, found, error);
    free(module.declarations);
    return status;
}
