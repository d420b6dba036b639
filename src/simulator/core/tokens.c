#include "simulator/core/tokens.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"

static bool is_word_character(char c) {
    return isalnum((unsigned char)c) || c == '_' || c == '$' || (c & 0x80);
}

static const char *end_of_number(const char *at) {
    while (is_word_character(*at) || *at == '.' || (*at == '\'' && is_word_character(at[1])) ||
           ((*at == '+' || *at == '-') && strchr("eEpP", at[-1])))
        at++;
    return at;
}

static const char *end_of_quoted(const char *at) {
    char quote = *at++;
    while (*at && *at != quote && *at != '\n')
        at += *at == '\\' && at[1] ? 2 : 1;
    return at + (*at == quote);
}

// Moves `next` over space and directives, and then measures the token that it has come to.
static void scan(token *next) {
    const char *at = next->start + next->length;
    for (; isspace((unsigned char)*at) || *at == '#'; at++) {
        if (*at == '#') {
            char *after;
            long line = strtol(at + 1, &after, 10);
            if (after > at + 1 && after[0] == ' ' && after[1] == '"') {
                next->file = after + 1;
                next->line = (int)line - 1;
            }
            at += strcspn(at, "\n") - 1;
        }
        next->line += *at == '\n';
    }
    const char *end = at;
    if (!*at) {
        next->kind = TOKEN_END;
    } else if (isdigit((unsigned char)at[*at == '.'])) {
        next->kind = TOKEN_NUMBER;
        end = end_of_number(at);
    } else if (is_word_character(*at)) {
        next->kind = TOKEN_WORD;
        while (is_word_character(*end))
            end++;
    } else if (*at == '"' || *at == '\'') {
        next->kind = TOKEN_QUOTED;
        end = end_of_quoted(at);
    } else {
        next->kind = TOKEN_MARK;
        end += !strncmp(at, "::", 2) || !strncmp(at, "->", 2) ? 2 : 1;
    }
    next->start = at;
    next->length = (int)(end - at);
}

bool tokens_read(const char *source, text *log, tokens *self) {
    *self = (tokens){.log = log};
    token next = {.start = source, .file = "\"program_source\"", .line = 1};
    for (int open = 0;; scan(&next)) {
        token *grown = array_grow(self->at, self->count, sizeof *grown);
        if (!grown) {
            text_add(log, "out of host memory\n");
            return false;
        }
        self->at = grown;
        int index = self->count++;
        grown[index] = next;
        grown[index].partner = index;
        grown[index].outer = open;
        if (token_is(self, index, "( [ {")) {
            open = index;
        } else if (token_is(self, index, ") ] }")) {
            if (!open || *next.start != *grown[open].start + (*next.start == ')' ? 1 : 2)) {
                tokens_refuse(self, index, "this '%c' closes no bracket of its kind", *next.start);
                return false;
            }
            grown[index].partner = open;
            grown[open].partner = index;
            grown[index].outer = open = grown[open].outer;
        } else if (index && next.kind == TOKEN_END) {
            if (open)
                tokens_refuse(self, open, "this '%c' is never closed", *grown[open].start);
            return !open;
        }
    }
}

void tokens_free(tokens *self) {
    for (int i = 0; i < self->count; i++) {
        text_free(&self->at[i].before);
        text_free(&self->at[i].after);
    }
    free(self->at);
    *self = (tokens){0};
}

bool token_is(const tokens *self, int index, const char *choices) {
    if (index >= self->count || self->at[index].kind == TOKEN_END)
        return false;
    const token *own = &self->at[index];
    for (const char *at = choices; (at = strchr(at, *own->start)); at++)
        if ((at == choices || at[-1] == ' ') && !strncmp(at, own->start, (size_t)own->length) &&
            (at[own->length] == ' ' || !at[own->length]))
            return true;
    return false;
}

bool tokens_equal(const tokens *self, int first, int second) {
    const token *a = &self->at[first], *b = &self->at[second];
    return a->length == b->length && !memcmp(a->start, b->start, (size_t)a->length);
}

int tokens_find(const tokens *self, int from, int to, const char *choices) {
    for (int i = from; i < to; i++) {
        if (token_is(self, i, choices))
            return i;
        if (self->at[i].partner > i)
            i = self->at[i].partner;
    }
    return to;
}

int tokens_skip_angles(const tokens *self, int index) {
    int depth = 0;
    for (int i = index; self->at[i].kind != TOKEN_END && !token_is(self, i, "; ) ] }"); i++) {
        depth += token_is(self, i, "<") - token_is(self, i, ">");
        if (!depth)
            return i + 1;
        i = self->at[i].partner;
    }
    return index + 1; // it was a comparison
}

int tokens_statement_start(const tokens *self, int index) {
    while (
        index > 1 && !token_is(self, index - 1, "; { } ( [") &&
        !(token_is(self, index - 1, ":") && token_is(self, index - 2, "public protected private")))
        index = self->at[index - 1].partner;
    return index;
}

bool tokens_open_attribute(const tokens *self, int index) {
    return token_is(self, index, "[") && token_is(self, index + 1, "[");
}

void tokens_drop(tokens *self, int from, int to) {
    for (int i = from; i < to; i++) {
        self->at[i].is_dropped = true;
        text_free(&self->at[i].before);
        text_free(&self->at[i].after);
    }
}

static int quoted_length(const char *quoted) {
    return (int)(end_of_quoted(quoted) - quoted);
}

void tokens_add_place(const tokens *self, int index, text *out) {
    const token *own = &self->at[index];
    text_add(out, "%.*s:%d", quoted_length(own->file) - 2, own->file + 1, own->line);
}

void tokens_refuse(const tokens *self, int index, const char *format, ...) {
    char reason[512];
    va_list values;
    va_start(values, format);
    vsnprintf(reason, sizeof reason, format, values);
    va_end(values);

    const token *own = &self->at[index];
    const char *line = own->start;
    while (line > self->at[0].start && line[-1] != '\n')
        line--;
    int column = (int)(own->start - line);
    tokens_add_place(self, index, self->log);
    text_add(self->log, ":%d: error: %s\n%.*s\n%*s^\n", column + 1, reason,
             (int)strcspn(line, "\n"), line, column, "");
}

void tokens_quote(const tokens *self, int from, int to, text *out) {
    for (const token *own = self->at + from; own < self->at + to; own++) {
        bool touches = own[-1].start + own[-1].length == own->start;
        text_add(out, "%s%.*s", touches ? "" : " ", own->length, own->start);
    }
}

void tokens_mark_line(const tokens *self, int index, text *out) {
    const token *own = &self->at[index];
    text_add(out, "\n# %d %.*s\n", own->line, quoted_length(own->file), own->file);
}

// Pragmas only steer optimization, but for that which packs structs.
static void write_space(const char *at, const char *end, text *out) {
    for (const char *pragma; (pragma = memmem(at, (size_t)(end - at), "#pragma ", 8));) {
        const char *after = pragma + strcspn(pragma, "\n");
        text_add_bytes(out, at, (size_t)((strncmp(pragma + 8, "pack", 4) ? pragma : after) - at));
        at = after;
    }
    text_add_bytes(out, at, (size_t)(end - at));
}

void tokens_write(const tokens *self, int from, int to, text *out) {
    for (const token *own = self->at + from; own < self->at + to; own++) {
        write_space(own[-1].start + own[-1].length, own->start, out);
        text_add_bytes(out, text_string(&own->before), own->before.length);
        if (!own->is_dropped)
            text_add_bytes(out, own->start, (size_t)own->length);
        else if (!own->before.length)
            text_add(out, "%*s", own->length, "");
        text_add_bytes(out, text_string(&own->after), own->after.length);
        out->failed |= own->before.failed || own->after.failed;
    }
}
