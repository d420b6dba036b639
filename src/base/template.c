// An interpreter that works on the text itself: a loop goes back and reads its body again, and a
// branch that is not taken is read with `only_syntax` set.
#include "base/template.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"

// A mistaken range must end in a message, and not in a full memory or a hang.
enum { MOST_NESTING = 32, MOST_VARIABLES = 128, MOST_TAGS = 1000000 };
#define MOST_BYTES_WRITTEN (16 * MIB)
#define MOST_BYTES_READ (256 * MIB)

typedef struct expander {
    const template_source *source;
    expansion *out;
    bool line_is_blank; // so far, in the output

    expression_reader reader;
    const char *file_start, *counted; // `line` is that of `counted`
    source_line line;

    scope scope;
    variable variables[MOST_VARIABLES];
    int nesting, tags;
    int64_t bytes_read;
} expander;

// ---- Text ----

static void count_lines(expander *self, const char *end) {
    for (; self->counted < end; self->counted++, self->bytes_read++)
        self->line.number += *self->counted == '\n';
}

static bool begin_line(expansion *out) {
    if (out->line_count == out->line_capacity) {
        int capacity = 2 * out->line_capacity + 256;
        source_line *origins = realloc(out->origins, (size_t)capacity * sizeof *origins);
        if (!origins)
            return false;
        out->origins = origins;
        out->line_capacity = capacity;
    }
    out->line_count++;
    return true;
}

// Adds text in which only the last character may be a newline.
static assay_status emit(expander *self, const char *piece, size_t length, assay_error *error) {
    expansion *out = self->out;
    if (self->reader.only_syntax || length == 0)
        return ASSAY_OK;
    if (out->text.length + length > MOST_BYTES_WRITTEN)
        return REFUSE(error, "it expands to more than %s",
                      bytes_in_words(MOST_BYTES_WRITTEN).string);
    if (out->text.length == 0 || out->text.data[out->text.length - 1] == '\n') {
        if (!begin_line(out))
            return FAIL_NO_MEMORY(error);
        self->line_is_blank = true;
    }
    if (self->line_is_blank)
        out->origins[out->line_count - 1] = self->line;
    self->line_is_blank &= strspn(piece, " \t") >= length;
    text_add(&out->text, "%.*s", (int)length, piece);
    return out->text.failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}

// Copies the source up to `end`.
static assay_status copy(expander *self, const char *end, assay_error *error) {
    while (self->reader.next < end) {
        const char *start = self->reader.next;
        const char *newline = memchr(start, '\n', (size_t)(end - start));
        self->reader.next = newline ? newline + 1 : end;
        count_lines(self, start);
        TRY(emit(self, start, (size_t)(self->reader.next - start), error));
    }
    return ASSAY_OK;
}

// ---- The brackets of tags ----

static const char *before_any(const char *letters, const char *start, const char *end) {
    while (end > start && strchr(letters, end[-1]))
        end--;
    return end;
}

// If the {% tag %} at `open` has its line to itself, the start of the next line; otherwise NULL.
static const char *past_own_line(const expander *self, const char *open) {
    const char *start = before_any(" \t", self->file_start, open);
    const char *close = start == self->file_start || start[-1] == '\n' ? strstr(open, "%}") : NULL;
    const char *end = close ? close + 2 + strspn(close + 2, " \t\r") : NULL;
    return end && *end == '\n' ? end + 1 : NULL;
}

// Whether `open` follows a type, a name, brackets and `=` on its line, as in `int sizes[1][1] =`.
static bool initialises_array(const expander *self, const char *open) {
    static const char name_letters[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
    const char *equals = before_any(" \t\r\n", self->file_start, open), *line = equals;
    while (line > self->file_start && line[-1] != '\n')
        line--;
    if (equals == line || equals[-1] != '=' || line[strspn(line, " \t")] == '#')
        return false;
    const char *brackets_end = before_any(" \t", line, equals - 1), *next = brackets_end;
    for (int depth = 0; next > line && (depth > 0 || next[-1] == ']'); next--)
        depth += (next[-1] == ']') - (next[-1] == '[');
    const char *name = before_any(name_letters, line, next);
    const char *type_end = before_any(" \t", line, name);
    expression_reader type = {before_any(name_letters, line, type_end)};
    return next < brackets_end && name < next && type.next < type_end &&
           !expression_take(&type, "else") && !expression_take(&type, "do") &&
           !expression_take(&type, "return");
}

// A number alone cannot initialise an array, so there the braces are C's.
static bool is_substitution(const expander *self, const char *open) {
    if (!self->source->has_double_braces)
        return true;
    expression_reader trial = {open + 2 + (open[2] == '-'), &self->scope};
    value found;
    if (expression_read(&trial, &found, NULL) != ASSAY_OK || trial.names_read == 0 ||
        !(expression_take(&trial, "}}") || expression_take(&trial, "-}}")))
        return false;
    return found.kind == VALUE_WORD || !initialises_array(self, open);
}

// In C, {% also begins PTX's {%0, %1} and printf's "{%d}". A tag there has one of our names, or a
// space before its own and an end on the same line.
static bool is_statement(const expander *self, const char *open) {
    static const char *const names[] = {"if",  "elif",   "else", "endif",
                                        "for", "endfor", "set",  "include"};
    if (!self->source->has_double_braces)
        return true;
    const char *start = open + 2 + (open[2] == '-');
    expression_reader trial = {start};
    char name[VALUE_WORD_BYTES];
    if (!expression_take_name(&trial, name))
        return false;
    for (int i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return *start == ' ' && strncmp(start + strcspn(start, "%\n"), "%}", 2) == 0;
}

static bool opens_tag(const expander *self, const char *open) {
    return open[0] == '{' && ((open[1] == '%' && is_statement(self, open)) ||
                              (open[1] == '{' && is_substitution(self, open)));
}

typedef struct tag {
    char kind;             // '{' or '%'; 0 at the end of the file
    const char *next_line; // if it has a line to itself
    char name[VALUE_WORD_BYTES];
} tag;

// Copies the text before the next tag, and moves inside its bracket.
static assay_status open_tag(expander *self, tag *next, assay_error *error) {
    const char *start = self->reader.next, *open = start;
    while (*open && !opens_tag(self, open))
        open++;
    *next = (tag){0};
    if (!*open)
        return copy(self, open, error);
    *next = (tag){open[1], open[1] == '%' ? past_own_line(self, open) : NULL};
    bool trims = open[2] == '-';
    TRY(copy(self,
             before_any(trims             ? " \t\r\n"
                        : next->next_line ? " \t"
                                          : "",
                        start, open),
             error));
    count_lines(self, open);
    self->reader.next = open + 2 + trims;
    if (++self->tags > MOST_TAGS || self->bytes_read > MOST_BYTES_READ)
        return REFUSE(error, "its loops run too long: past %d tags or %s of text", MOST_TAGS,
                      bytes_in_words(MOST_BYTES_READ).string);
    if (next->kind == '%' && !expression_take_name(&self->reader, next->name))
        return expression_expected(&self->reader, "the name of a tag", error);
    return ASSAY_OK;
}

static assay_status close_tag(expander *self, const tag *open, assay_error *error) {
    expression_reader *reader = &self->reader;
    bool trims = expression_take(reader, "-");
    TRY(expression_expect(reader, open->kind == '%' ? "%}" : "}}", error));
    if (trims)
        reader->next += strspn(reader->next, " \t\r\n");
    else if (open->next_line && open->next_line > reader->next)
        reader->next = open->next_line;
    return ASSAY_OK;
}

// ---- Statements ----

static assay_status run_block(expander *self, tag *end, assay_error *error);

static bool is_named(const tag *self, const char *name) {
    return strcmp(self->name, name) == 0;
}

// Checks that `end` is the tag called `name`, which ends the block that began on line `first`.
static assay_status end_block(expander *self, const tag *end, const char *name, int first,
                              assay_error *error) {
    if (is_named(end, name))
        return close_tag(self, end, error);
    if (end->kind)
        return REFUSE(error, "found %s, but the block from line %d needs %s", end->name, first,
                      name);
    self->line.number = first;
    return REFUSE(error, "this block has no %s", name);
}

static assay_status run_if(expander *self, tag branch, assay_error *error) {
    expression_reader *reader = &self->reader;
    const bool skipped = reader->only_syntax;
    const int first = self->line.number;
    for (bool taken = skipped, last = false; !last;) {
        value condition = value_bool(true);
        last = is_named(&branch, "else");
        reader->only_syntax = taken;
        reader->unknown_is_false = true;
        if (!last)
            TRY(expression_read(reader, &condition, error));
        reader->unknown_is_false = false;
        TRY(close_tag(self, &branch, error));
        reader->only_syntax |= !value_is_true(condition);
        taken |= !reader->only_syntax;
        TRY(run_block(self, &branch, error));
        last |= !is_named(&branch, "elif") && !is_named(&branch, "else");
    }
    reader->only_syntax = skipped;
    return end_block(self, &branch, "endif", first, error);
}

static assay_status declare(expander *self, variable next, assay_error *error) {
    if (self->scope.count == MOST_VARIABLES)
        return REFUSE(error, "more than %d names are set at once", MOST_VARIABLES);
    self->variables[self->scope.count++] = next;
    return ASSAY_OK;
}

enum { RANGE_START, RANGE_END, RANGE_STEP, RANGE_PARTS };

// The arguments of `range`, in Python's order or by Tera's names.
static assay_status read_range(expander *self, int64_t range[RANGE_PARTS], assay_error *error) {
    static const char *const names[RANGE_PARTS] = {"start", "end", "step_by"};
    expression_reader *reader = &self->reader;
    bool has_end = false;
    for (int position = 0;
         position == 0 || (position < RANGE_PARTS && expression_take(reader, ",")); position++) {
        int part = -1;
        for (int i = 0; i < RANGE_PARTS && part < 0; i++) {
            expression_reader ahead = *reader;
            if (expression_take(&ahead, names[i]) && !expression_take(&ahead, "==") &&
                expression_take(&ahead, "="))
                part = i, *reader = ahead;
        }
        value bound;
        TRY(expression_read(reader, &bound, error));
        if (bound.kind > VALUE_BOOL && !reader->only_syntax)
            return REFUSE(error, "range takes integers, not %s", value_in_words(bound).string);
        expression_reader ahead = *reader;
        if (part < 0)
            part = position == 0 && expression_take(&ahead, ")") ? RANGE_END : position;
        range[part] = bound.integer;
        has_end |= part == RANGE_END;
    }
    TRY(expression_expect(reader, ")", error));
    if (!has_end || (range[RANGE_STEP] < 1 && !reader->only_syntax))
        return REFUSE(error, "range needs an end, and a step of at least 1");
    return ASSAY_OK;
}

static assay_status run_for(expander *self, const tag *open, assay_error *error) {
    expression_reader *reader = &self->reader;
    variable counter;
    int64_t range[RANGE_PARTS] = {[RANGE_STEP] = 1};
    if (!expression_take_name(reader, counter.name))
        return expression_expected(reader, "a name", error);
    TRY(expression_expect(reader, "in", error));
    TRY(expression_expect(reader, "range", error));
    TRY(expression_expect(reader, "(", error));
    TRY(read_range(self, range, error));
    TRY(close_tag(self, open, error));

    const bool skipped = reader->only_syntax;
    const char *body = reader->next, *counted = self->counted;
    const int first = self->line.number, variables = self->scope.count;
    counter.value = value_integer(range[RANGE_START]);
    reader->only_syntax |= range[RANGE_START] >= range[RANGE_END]; // read once, to find its end
    do {
        reader->next = body;
        self->counted = counted;
        self->line.number = first;
        tag end;
        TRY(declare(self, counter, error));
        TRY(run_block(self, &end, error));
        TRY(end_block(self, &end, "endfor", first, error));
        self->scope.count = variables;
        counter.value.integer = saturating_add(counter.value.integer, range[RANGE_STEP]);
    } while (!reader->only_syntax && counter.value.integer < range[RANGE_END]);
    reader->only_syntax = skipped;
    return ASSAY_OK;
}

static assay_status run_set(expander *self, const tag *open, assay_error *error) {
    variable next;
    if (!expression_take_name(&self->reader, next.name))
        return expression_expected(&self->reader, "a name", error);
    TRY(expression_expect(&self->reader, "=", error));
    TRY(expression_read(&self->reader, &next.value, error));
    TRY(close_tag(self, open, error));
    return self->reader.only_syntax ? ASSAY_OK : declare(self, next, error);
}

static assay_status run_file(expander *self, const char *path, const char *text,
                             assay_error *error) {
    self->reader.next = self->file_start = self->counted = text;
    self->line = (source_line){path, 1};
    tag end;
    TRY(run_block(self, &end, error));
    return end.kind ? REFUSE(error, "%s ends no block", end.name) : ASSAY_OK;
}

static assay_status run_include(expander *self, const tag *open, assay_error *error) {
    value path;
    TRY(expression_read(&self->reader, &path, error));
    TRY(close_tag(self, open, error));
    if (self->reader.only_syntax)
        return ASSAY_OK;
    const embedded_file *file = self->source->includes;
    while (file && file->path && strcmp(file->path, path.word) != 0)
        file++;
    if (!file || !file->path)
        return REFUSE(error, "there is no file '%s' to include", value_in_words(path).string);

    const char *next = self->reader.next, *file_start = self->file_start, *counted = self->counted;
    const source_line line = self->line;
    const int variables = self->scope.count;
    TRY(run_file(self, file->path, file->text, error));
    self->reader.next = next;
    self->file_start = file_start;
    self->counted = counted;
    self->line = line;
    self->scope.count = variables;
    return ASSAY_OK;
}

static assay_status run_tag(expander *self, const tag *open, assay_error *error) {
    if (open->kind == '{') {
        value result;
        TRY(expression_read(&self->reader, &result, error));
        TRY(close_tag(self, open, error));
        words written = value_in_words(result);
        return emit(self, written.string, strlen(written.string), error);
    }
    if (is_named(open, "if"))
        return run_if(self, *open, error);
    if (is_named(open, "for"))
        return run_for(self, open, error);
    if (is_named(open, "set"))
        return run_set(self, open, error);
    if (is_named(open, "include"))
        return run_include(self, open, error);
    return REFUSE(error, "unknown tag '%s'; there are if, for, set and include", open->name);
}

// Runs up to the end of the file, or a tag that ends a block. That tag is left open.
static assay_status run_block(expander *self, tag *end, assay_error *error) {
    if (self->nesting++ > MOST_NESTING)
        return REFUSE(error, "blocks and includes are nested more than %d deep", MOST_NESTING);
    for (;;) {
        TRY(open_tag(self, end, error));
        if (!end->kind || is_named(end, "elif") || is_named(end, "else") ||
            is_named(end, "endif") || is_named(end, "endfor"))
            break;
        TRY(run_tag(self, end, error));
    }
    self->nesting--;
    return ASSAY_OK;
}

assay_status template_expand(const template_source *source, const scope *scope, expansion *out,
                             assay_error *error) {
    expander self = {source, out, .scope.outer = scope};
    self.scope.variables = self.variables;
    self.reader.scope = &self.scope;
    const char *text = source->text + byte_order_mark_bytes(source->text, strlen(source->text));
    assay_status status = run_file(&self, source->path, text, error);
    return error_context(error, status, "%s:%d", self.line.path, self.line.number);
}

source_line expansion_origin(const expansion *self, int number) {
    return number >= 1 && number <= self->line_count ? self->origins[number - 1] : (source_line){0};
}

void expansion_free(expansion *self) {
    text_free(&self->text);
    free(self->origins);
    *self = (expansion){0};
}
