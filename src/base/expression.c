// Recursive descent, which computes as it reads.
#include "base/expression.h"

#include <stdio.h>
#include <string.h>

#include "base/sizes.h"

#define DIGITS "0123456789"
#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_" DIGITS

enum { MOST_DEPTH = 64, MOST_ARGUMENTS = 8 };

const value *scope_find(const scope *self, const char *name) {
    for (; self; self = self->outer)
        for (int i = self->count - 1; i >= 0; i--)
            if (strcmp(self->variables[i].name, name) == 0)
                return &self->variables[i].value;
    return NULL;
}

// ---- Tokens ----

static const char *past_space(const char *next) {
    return next + strspn(next, " \t\r\n");
}

bool expression_take(expression_reader *self, const char *token) {
    const char *start = past_space(self->next);
    size_t length = strlen(token);
    if (strncmp(start, token, length) != 0)
        return false;
    if (strchr(NAME_LETTERS, *token) && strspn(start, NAME_LETTERS) > length)
        return false;
    self->next = start + length;
    return true;
}

bool expression_take_name(expression_reader *self, char name[VALUE_WORD_BYTES]) {
    const char *start = past_space(self->next);
    size_t length = strspn(start, NAME_LETTERS);
    if (length == 0 || length >= VALUE_WORD_BYTES || strchr(DIGITS, *start))
        return false;
    snprintf(name, VALUE_WORD_BYTES, "%.*s", (int)length, start);
    self->next = start + length;
    return true;
}

const char *expression_step(const char *next) {
    const char *end = past_space(next);
    return end > next ? end : next + max_i64((int64_t)strspn(next, NAME_LETTERS), *next != 0);
}

assay_status expression_expected(const expression_reader *self, const char *wanted,
                                 assay_error *error) {
    const char *start = past_space(self->next);
    if (!*start)
        return REFUSE(error, "expected %s, but the text ends", wanted);
    return REFUSE(error, "expected %s at '%.*s'", wanted,
                  (int)min_i64((int64_t)strcspn(start, "\r\n"), 24), start);
}

assay_status expression_expect(expression_reader *self, const char *token, assay_error *error) {
    if (expression_take(self, token))
        return ASSAY_OK;
    words quoted = {""};
    string_append(quoted.string, sizeof quoted.string, "'%s'", token);
    return expression_expected(self, quoted.string, error);
}

// ---- Operands ----

static assay_status apply(const expression_reader *self, const char *name, const value *operands,
                          int count, value *result, assay_error *error) {
    return self->only_syntax ? ASSAY_OK : value_apply(name, operands, count, result, error);
}

static assay_status read_word(expression_reader *self, value *result, assay_error *error) {
    const char *start = self->next + 1;
    size_t length = strcspn(start, *self->next == '"' ? "\"\n" : "'\n");
    if (start[length] != *self->next)
        return REFUSE(error, "a quote is not closed");
    if (length >= VALUE_WORD_BYTES)
        return REFUSE(error, "a quoted word may have at most %d bytes", VALUE_WORD_BYTES - 1);
    *result = (value){VALUE_WORD};
    memcpy(result->word, start, length);
    self->next = start + length + 1;
    return ASSAY_OK;
}

static assay_status read_call(expression_reader *self, const char *name, value *result,
                              assay_error *error) {
    value arguments[MOST_ARGUMENTS];
    int count = 0;
    do
        TRY(expression_read(self, &arguments[count++], error));
    while (count < MOST_ARGUMENTS && expression_take(self, ","));
    TRY(expression_expect(self, ")", error));
    return apply(self, name, arguments, count, result, error);
}

static assay_status look_up(expression_reader *self, const char *name, value *result,
                            assay_error *error) {
    if (strcmp(name, "true") == 0 || strcmp(name, "false") == 0) {
        *result = value_bool(*name == 't');
        return ASSAY_OK;
    }
    self->names_read++;
    const value *found = scope_find(self->scope, name);
    *result = found ? *found : value_bool(false);
    if (found || self->unknown_is_false || self->only_syntax)
        return ASSAY_OK;
    return REFUSE(error, "unknown name '%s'", name);
}

static assay_status read_operand(expression_reader *self, value *result, assay_error *error) {
    char name[VALUE_WORD_BYTES];
    if (expression_take_name(self, name))
        return expression_take(self, "(") ? read_call(self, name, result, error)
                                          : look_up(self, name, result, error);
    if (expression_take(self, "(")) {
        TRY(expression_read(self, result, error));
        return expression_expect(self, ")", error);
    }
    self->next = past_space(self->next);
    if (*self->next == '"' || *self->next == '\'')
        return read_word(self, result, error);
    if (strspn(self->next, DIGITS "."))
        return value_read_number(&self->next, result, error);
    return expression_expected(self, "a number, a name or '('", error);
}

// ---- Operators ----

// From the loosest to the tightest.
typedef enum level { OR, AND, NOT, COMPARISON, SUM, PRODUCT, NEGATION } level;

static assay_status read_level(expression_reader *self, level level, value *result,
                               assay_error *error);

static const char *take_operator(expression_reader *self, level level) {
    static const char *const operators[NEGATION + 1][7] = {
        [OR] = {"or"},
        [AND] = {"and"},
        [COMPARISON] = {"==", "!=", "<=", ">=", "<", ">"},
        [SUM] = {"+", "-"},
        [PRODUCT] = {"*", "/", "%"},
    };
    // These end a template's tag, though they begin as operators do.
    expression_reader ahead = *self;
    if (expression_take(&ahead, "%}") || expression_take(&ahead, "-%}") ||
        expression_take(&ahead, "-}}"))
        return NULL;
    const char *const *next = operators[level];
    while (*next && !expression_take(self, *next))
        next++;
    return *next;
}

// The right side of `and` or `or` is not computed if the left decides: `n > 0 and k / n > 2`.
static assay_status read_logic(expression_reader *self, level level, value *result,
                               assay_error *error) {
    bool decided = value_is_true(*result) == (level == OR), only_syntax = self->only_syntax;
    value right;
    self->only_syntax |= decided;
    TRY(read_level(self, level + 1, &right, error));
    self->only_syntax = only_syntax;
    *result = value_bool(value_is_true(decided ? *result : right));
    return ASSAY_OK;
}

static assay_status read_nested(expression_reader *self, level level, value *result,
                                assay_error *error) {
    if (++self->depth > MOST_DEPTH)
        return REFUSE(error, "the expression is nested more than %d deep", MOST_DEPTH);
    TRY(read_level(self, level, result, error));
    self->depth--;
    return ASSAY_OK;
}

static assay_status read_level(expression_reader *self, level level, value *result,
                               assay_error *error) {
    value operands[2] = {0};
    *result = value_integer(0);
    if (level == NOT && expression_take(self, "not")) {
        TRY(read_nested(self, NOT, &operands[0], error));
        *result = value_bool(!value_is_true(operands[0]));
        return ASSAY_OK;
    }
    if (level == NEGATION) {
        if (!expression_take(self, "-"))
            return read_operand(self, result, error);
        TRY(read_nested(self, NEGATION, &operands[1], error));
        return apply(self, "-", operands, 2, result, error);
    }
    TRY(read_level(self, level + 1, result, error));
    for (const char *symbol; (symbol = take_operator(self, level));) {
        operands[0] = *result;
        TRY(level <= AND ? read_logic(self, level, result, error)
                         : read_level(self, level + 1, &operands[1], error));
        if (level > AND)
            TRY(apply(self, symbol, operands, 2, result, error));
    }
    return ASSAY_OK;
}

assay_status expression_read(expression_reader *self, value *result, assay_error *error) {
    return read_nested(self, OR, result, error);
}

assay_status expression_evaluate(const char *string, const scope *scope, value *result,
                                 assay_error *error) {
    expression_reader reader = {string, scope};
    TRY(expression_read(&reader, result, error));
    return *past_space(reader.next) ? expression_expected(&reader, "an operator", error) : ASSAY_OK;
}
