#include "backends/webgpu/language/scan.h"

#include <string.h>

bool wgsl_seek(expression_reader *reader, const char *word) {
    char name[VALUE_WORD_BYTES];
    while (*reader->next) {
        if (!expression_take_name(reader, name))
            reader->next = expression_step(reader->next);
        else if (strcmp(name, word) == 0)
            return true;
    }
    return false;
}

const char *wgsl_declaration_start(const char *code, const char *inside) {
    while (inside > code && !strchr(";}", inside[-1]))
        inside--;
    return inside;
}

const char *wgsl_closing(const char *inside) {
    for (int depth = 1; *inside; inside++)
        if ((depth += !!strchr("({[", *inside) - !!strchr(")}]", *inside)) == 0)
            break;
    return inside;
}

const char *wgsl_struct_members(const char *code, const char *name) {
    for (expression_reader reader = {code}; *name && wgsl_seek(&reader, "struct");)
        if (expression_take(&reader, name) && expression_take(&reader, "{"))
            return reader.next;
    return NULL;
}

const char *wgsl_argument_end(const char *next) {
    for (int depth = 0; !strchr(depth > 0 ? ";{}" : ",>)=;{}", *next); next += *next != 0) {
        depth += (*next == '<') - (*next == '>');
        if (strncmp(next, "<<", 2) == 0) // a shift
            depth--, next++;
        else if (*next == '(')
            next = wgsl_closing(next + 1);
    }
    return next;
}

bool wgsl_read_member(expression_reader *reader, wgsl_member *self) {
    *self = (wgsl_member){0};
    while (expression_take(reader, "@") && expression_take_name(reader, self->name)) {
        if (!expression_take(reader, "("))
            continue;
        const char *end = wgsl_closing(reader->next);
        if (strcmp(self->name, "size") == 0)
            self->size = reader->next;
        else if (strcmp(self->name, "align") == 0)
            self->align = reader->next;
        else if (strcmp(self->name, "builtin") == 0)
            expression_take_name(reader, self->builtin);
        reader->next = end + (*end != 0);
    }
    if (!expression_take_name(reader, self->name) || !expression_take(reader, ":"))
        return false;
    self->type = reader->next;
    reader->next = wgsl_argument_end(reader->next);
    expression_take(reader, ",");
    return true;
}

void wgsl_add_on_one_line(text *out, const char *begin, const char *end) {
    for (; begin < end; begin++)
        text_add_bytes(out, strchr("\r\n", *begin) ? " " : begin, 1);
}

int wgsl_add_workgroup_size(text *out, const char *inside) {
    const char *end = wgsl_closing(inside);
    int count = 0;
    text_add(out, "vec3u(");
    for (; count < 3 && inside + strspn(inside, " \t\r\n") < end; count++) {
        const char *begin = inside;
        while (inside < end && *inside != ',')
            inside = *inside == '(' ? wgsl_closing(inside + 1) : inside + 1;
        text_add(out, "%su32(", count ? ", " : "");
        wgsl_add_on_one_line(out, begin, inside);
        text_add(out, ")");
        inside += inside < end;
    }
    text_add(out, "%s)", count == 1 ? ", 1u, 1u" : count == 2 ? ", 1u" : "");
    return count;
}

text *wgsl_edit_at(wgsl_editor *self, const char *place) {
    if (place > self->copied) {
        text_add_bytes(&self->out, self->copied, (size_t)(place - self->copied));
        self->copied = place;
    }
    return &self->out;
}

void wgsl_edit_skip(wgsl_editor *self, const char *end) {
    for (; self->copied < end; self->copied++)
        if (*self->copied == '\n')
            text_add(&self->out, "\n");
}

assay_status wgsl_edit_finish(wgsl_editor *self, text *code, assay_error *error) {
    text_add(&self->out, "%s", self->copied);
    text_free(code);
    *code = self->out;
    return code->failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}
