// Statements and calls that WGSL has, and that wgpu-native refuses or gets wrong.
#include <string.h>

#include "backends/webgpu/language/scan.h"
#include "backends/webgpu/language/wgsl.h"
#include "base/sizes.h"

// `var sum: f32;` in a loop would keep what the last round left. `reader` is after the `var`.
static void start_at_zero(wgsl_editor *editor, expression_reader *reader) {
    char name[VALUE_WORD_BYTES];
    if (expression_take(reader, "<") && expression_take(reader, "function"))
        expression_take(reader, ">");
    if (!expression_take_name(reader, name) || !expression_take(reader, ":"))
        return;
    const char *type = reader->next;
    reader->next = wgsl_argument_end(type);
    if (*reader->next != ';')
        return;
    text *out = wgsl_edit_at(editor, reader->next);
    text_add(out, " =");
    wgsl_add_on_one_line(out, type, reader->next);
    text_add(out, "()");
}

// Their second argument may be any integer, and is taken only as a u32.
static bool takes_a_lane(const char *name) {
    static const char *const names[] = {"subgroupShuffle",   "subgroupShuffleXor",
                                        "subgroupShuffleUp", "subgroupShuffleDown",
                                        "subgroupBroadcast", "quadBroadcast"};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

static bool take_two_halves(expression_reader *reader) {
    return expression_take(reader, "<") &&
           (expression_take(reader, "vec2h") ||
            (expression_take(reader, "vec2") && expression_take(reader, "<") &&
             expression_take(reader, "f16") && expression_take(reader, ">"))) &&
           expression_take(reader, ">");
}

// A call that is being changed: what goes after its first comma, and before its closing bracket.
typedef struct open_call {
    int brackets;
    const char *second, *closing;
} open_call;

typedef struct gap_pass {
    wgsl_editor editor;
    int blocks, brackets, count;
    open_call calls[64];
    bool elects;
} gap_pass;

static void read_name(gap_pass *self, const char *name, expression_reader *reader) {
    const char *begin = reader->next - strlen(name);
    expression_reader after = *reader;
    bool has_room = self->count < COUNT_OF(self->calls);
    if (strcmp(name, "var") == 0) {
        start_at_zero(&self->editor, reader);
    } else if (strcmp(name, "subgroupElect") == 0) {
        self->elects = true;
    } else if (has_room && takes_a_lane(name)) {
        self->calls[self->count++] = (open_call){self->brackets + 1, .second = " u32("};
    } else if (has_room && strcmp(name, "bitcast") == 0 && take_two_halves(&after)) {
        text_add(wgsl_edit_at(&self->editor, begin), "vec2h(unpack2x16float(bitcast<u32>");
        wgsl_edit_skip(&self->editor, reader->next = after.next);
        self->calls[self->count++] = (open_call){self->brackets + 1, .closing = "))"};
    }
}

static void read_mark(gap_pass *self, const char *mark) {
    open_call *call = self->count ? &self->calls[self->count - 1] : NULL;
    if (call && call->brackets == self->brackets && *mark == ',' && call->second) {
        text_add(wgsl_edit_at(&self->editor, mark + 1), "%s", call->second);
        *call = (open_call){call->brackets, .closing = ")"};
    } else if (call && call->brackets == self->brackets && *mark == ')') {
        text_add(wgsl_edit_at(&self->editor, mark), "%s", call->closing ? call->closing : "");
        self->count--;
    }
    self->brackets += (*mark == '(') - (*mark == ')');
    self->blocks += (*mark == '{') - (*mark == '}');
}

assay_status wgsl_fill_gaps(text *code, assay_error *error) {
    gap_pass self = {.editor = {text_string(code)}};
    bool has_own_elect = false;
    for (expression_reader reader = {self.editor.copied}; *reader.next;) {
        char name[VALUE_WORD_BYTES];
        if (!expression_take_name(&reader, name)) {
            read_mark(&self, reader.next);
            reader.next = expression_step(reader.next);
        } else if (self.blocks > 0) {
            read_name(&self, name, &reader);
        } else {
            has_own_elect |= strcmp(name, "subgroupElect") == 0;
        }
    }
    TRY(wgsl_edit_finish(&self.editor, code, error));
    if (self.elects && !has_own_elect)
        text_add(code, "fn subgroupElect() -> bool { return subgroupExclusiveAdd(1u) == 0u; }\n");
    return code->failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}
