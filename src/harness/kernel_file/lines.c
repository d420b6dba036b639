// The keywords of a kernel file, and the order in which its lines are read.
#include <stdio.h>

#include "base/sizes.h"
#include "base/spelling.h"
#include "formats/names.h"
#include "harness/kernel_file/lines.h"

assay_status define_name(kernel_case *self, const char *name, value value, assay_error *error) {
    if (self->scope.count == KERNEL_MAX_NAMES)
        return REFUSE(error, "a file may define at most %d names", KERNEL_MAX_NAMES);
    variable *next = &self->variables[self->scope.count++];
    snprintf(next->name, sizeof next->name, "%s", name);
    next->value = value;
    return ASSAY_OK;
}

bool take_dotted_type(expression_reader *reader, char name[VALUE_WORD_BYTES]) {
    expression_reader ahead = *reader;
    char library[VALUE_WORD_BYTES], own[VALUE_WORD_BYTES], typed[2 * VALUE_WORD_BYTES];
    if (!expression_take_name(&ahead, library) || !expression_take(&ahead, ".") ||
        !expression_take_name(&ahead, own))
        return false;
    snprintf(typed, sizeof typed, "%s.%s", library, own);
    const char *ours = type_spelling(typed);
    if (ours == typed)
        return false;
    snprintf(name, VALUE_WORD_BYTES, "%s", ours);
    *reader = ahead;
    return true;
}

// Puts our own name for the type into a tensor's line: NAME TYPE[...
static void respell_type(const kernel_case *self, text *line) {
    expression_reader reader = {text_string(line)};
    char name[VALUE_WORD_BYTES], type[VALUE_WORD_BYTES];
    if (!expression_take_name(&reader, name) ||
        (!take_dotted_type(&reader, type) && !expression_take_name(&reader, type)))
        return;
    const value *named = scope_find(&self->scope, type);
    const char *typed = named && named->kind == VALUE_WORD ? named->word : type;
    const char *ours = type_spelling(typed);
    text spelled = {0};
    text_add(&spelled, "%s %s%s", name, ours == typed ? type : ours, reader.next);
    text_free(line);
    *line = spelled;
}

static assay_status read_let(kernel_case *self, expression_reader *reader, assay_error *error) {
    char name[VALUE_WORD_BYTES];
    if (!expression_take_name(reader, name))
        return expression_expected(reader, "a name", error);
    if (scope_find(&self->scope, name))
        return REFUSE(error, "%s has a value already", name);
    value found;
    TRY(expression_expect(reader, "=", error));
    TRY(expression_read(reader, &found, error));
    return define_name(self, name, found, error);
}

static assay_status read_require(kernel_case *self, expression_reader *reader, assay_error *error) {
    const char *condition = reader->next;
    value found;
    TRY(expression_read(reader, &found, error));
    if (!value_is_true(found)) {
        text_add(&self->refusal, "requires %s", condition);
        self->variant.launches.refusal = text_string(&self->refusal);
    }
    return ASSAY_OK;
}

static assay_status read_reference(kernel_case *self, expression_reader *reader,
                                   assay_error *error) {
    if (expression_take(reader, "python"))
        return read_python(self, reader, error);
    if (expression_take(reader, "npy"))
        return read_npy(self, reader, error);
    TRY(read_built_in(self, reader, error));
    FOR_EACH (i, self->test_case.op->operands)
        if (self->test_case.operands[i].given)
            TRY(given_check_values(self->test_case.operands[i].given, self->test_case.op, i,
                                   error));
    return ASSAY_OK;
}

static assay_status read_math(kernel_case *self, expression_reader *reader, assay_error *error) {
    char name[VALUE_WORD_BYTES];
    if (!expression_take_name(reader, name))
        return expression_expected(reader, "exact or fast", error);
    return case_set(&self->test_case, "math", name, error);
}

static assay_status read_tolerance(kernel_case *self, expression_reader *reader,
                                   assay_error *error) {
    arithmetic *declared = &self->variant.arithmetic;
    declared->has_tolerance = true;
    do {
        double *field = expression_take(reader, "atol")   ? &declared->absolute_tolerance
                        : expression_take(reader, "rtol") ? &declared->relative_tolerance
                                                          : NULL;
        if (!field)
            return expression_expected(reader, "atol= or rtol=", error);
        TRY(expression_expect(reader, "=", error));
        TRY(read_real(reader, field, error));
        if (*field < 0)
            return REFUSE(error, "a tolerance cannot be negative");
    } while (!at_end(reader));
    return ASSAY_OK;
}

static assay_status read_count(expression_reader *reader, double *result, assay_error *error) {
    TRY(read_real(reader, result, error));
    return *result < 0 ? REFUSE(error, "a count cannot be negative") : ASSAY_OK;
}

static assay_status read_flops(kernel_case *self, expression_reader *reader, assay_error *error) {
    return read_count(reader, &self->test_case.flops, error);
}

static assay_status read_bytes(kernel_case *self, expression_reader *reader, assay_error *error) {
    return read_count(reader, &self->test_case.bytes, error);
}

// Lines are read a pass at a time, so their order matters only within one.
typedef enum pass { PASS_FILE, PASS_NAMES, PASS_TENSORS, PASS_REFERENCE, PASS_REST } pass;

typedef struct keyword {
    const char *name;
    pass pass;
    line_reader *read; // NULL for those that are read before there is a case
    bool only_once;
} keyword;

static const keyword keywords[] = {
    {"case", PASS_FILE},
    {"tune", PASS_FILE},
    {"source", PASS_FILE, .only_once = true},
    {"let", PASS_NAMES, read_let},
    {"require", PASS_NAMES, read_require},
    {"in", PASS_TENSORS, read_in},
    {"out", PASS_TENSORS, read_out},
    {"inout", PASS_TENSORS, read_inout},
    {"scratch", PASS_TENSORS, read_scratch},
    {"reference", PASS_REFERENCE, read_reference, .only_once = true},
    {"params", PASS_REST, read_params},
    {"args", PASS_REST, read_args},
    {"constants", PASS_REST, read_constants},
    {"entry", PASS_REST, read_entry},
    {"setup", PASS_REST, read_setup},
    {"grid", PASS_REST, read_grid},
    {"threads", PASS_REST, read_threads},
    {"block", PASS_NAMES, read_block_names},
    {"block", PASS_REST, read_block},
    {"shared", PASS_REST, read_shared},
    {"options", PASS_REST, read_options},
    {"math", PASS_REST, read_math, .only_once = true},
    {"tolerance", PASS_REST, read_tolerance, .only_once = true},
    {"flops", PASS_REST, read_flops, .only_once = true},
    {"bytes", PASS_REST, read_bytes, .only_once = true},
};

assay_status check_keyword(const char *name, assay_error *error) {
    char known[256] = "";
    for (int i = 0; i < COUNT_OF(keywords); i++) {
        if (strcmp(keywords[i].name, name) == 0)
            return ASSAY_OK;
        if (i == 0 || strcmp(keywords[i].name, keywords[i - 1].name) != 0)
            string_append_item(known, sizeof known, keywords[i].name);
    }
    return REFUSE(error, "unknown keyword '%s'%s; there are %s", name,
                  spelling_hint(name, known).string, known);
}

// In a shape or a grid, 1,024 would be two sizes. Nothing is doubted in the path of a file().
static assay_status check_sizes(const char *line, assay_error *error) {
    const char *path = strstr(line, "file(");
    for (const char *next = line; *next && (!path || next < path); next = expression_step(next)) {
        size_t digits = strspn(next, "0123456789");
        if (digits > 0 && strncmp(next + digits, ",0", 2) == 0 &&
            strspn(next + digits + 1, "0123456789") == 3)
            return REFUSE(error, "%.*s would be two numbers; write it with no comma",
                          (int)digits + 4, next);
    }
    return ASSAY_OK;
}

static assay_status read_line(kernel_case *self, const keyword *keyword, const directive *line,
                              expansion *expanded, assay_error *error) {
    const directive *first = kernel_file_find(self->file, keyword->name);
    if (keyword->only_once && line != first)
        return REFUSE(error, "line %d has given the %s already", first->line, keyword->name);
    if (!keyword->read)
        return ASSAY_OK;
    assay_error cause;
    if (template_expand(&(template_source){"", line->rest}, &self->scope, expanded, &cause) !=
        ASSAY_OK)
        return FAIL(error, cause.status, "%s", cause.message + strlen(":1: "));
    if (keyword->pass != PASS_REFERENCE && keyword->read != read_options)
        TRY(check_sizes(line->rest, error));
    if (keyword->pass == PASS_TENSORS)
        respell_type(self, &expanded->text);
    if (expanded->text.failed)
        return FAIL_NO_MEMORY(error);
    expression_reader reader = {text_string(&expanded->text), &self->scope};
    TRY(keyword->read(self, &reader, error));
    return expect_end(&reader, error);
}

assay_status read_lines(kernel_case *self, assay_error *error) {
    const kernel_file *file = self->file;
    for (pass now = PASS_FILE; now <= PASS_REST; now++) {
        for (int i = 0; i < file->directive_count && !self->variant.launches.refusal; i++) {
            const directive *line = &file->directives[i];
            for (const keyword *next = keywords; next < keywords + COUNT_OF(keywords); next++) {
                if (next->pass != now || strcmp(next->name, line->keyword) != 0)
                    continue;
                expansion expanded = {0};
                assay_status status = read_line(self, next, line, &expanded, error);
                expansion_free(&expanded);
                TRY(kernel_file_blame(file, line, status, error));
            }
        }
    }
    return ASSAY_OK;
}
