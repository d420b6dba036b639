#include "files/json_parse.h"

#include <math.h>
#include <stdlib.h>
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/text.h"

enum { FLAGS = JSON_ALLOW_NUL | JSON_DECODE_ANY };

bool json_is_whole_real(const json_t *value) {
    double real = json_real_value(value);
    return json_is_real(value) && real == floor(real) && fabs(real) < 0x1p53;
}

// Takes `value`. Returns NULL if memory runs out.
static json_t *with_integers(json_t *value) {
    if (json_is_whole_real(value)) {
        json_t *integer = json_integer((json_int_t)json_real_value(value));
        json_decref(value);
        return integer;
    }
    int failure = 0;
    for (size_t i = 0; i < json_array_size(value); i++)
        failure |=
            json_array_set_new(value, i, with_integers(json_incref(json_array_get(value, i))));
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        failure |= json_object_iter_set_new(value, at,
                                            with_integers(json_incref(json_object_iter_value(at))));
    if (failure)
        json_decref(value);
    return failure ? NULL : value;
}

static json_t *load(const char *source, size_t bytes, json_error_t *fault) {
    json_t *value = json_loadb(source, bytes, FLAGS, fault);
    if (value || json_error_code(fault) != json_error_numeric_overflow)
        return value;
    *fault = (json_error_t){0};
    value = json_loadb(source, bytes, FLAGS | JSON_DECODE_INT_AS_REAL, fault);
    return value ? with_integers(value) : NULL;
}

// A copy of the same length, or NULL. Whole pairs and escaped backslashes are passed over.
static char *without_half_pairs(const char *source, size_t bytes) {
    static const char half[] = "(?:\\\\u[dD][89abAB]..\\\\u[dD][c-fC-F]..|\\\\\\\\)(*SKIP)(*FAIL)|"
                               "\\\\u[dD][89a-fA-F][[:xdigit:]]{2}";
    pcre2_code *pattern =
        pcre2_compile((PCRE2_SPTR)half, sizeof half - 1, 0, &(int){0}, &(size_t){0}, NULL);
    char *copy = pattern ? malloc(bytes + 1) : NULL;
    if (copy && pcre2_substitute(pattern, (PCRE2_SPTR)source, bytes, 0, PCRE2_SUBSTITUTE_GLOBAL,
                                 NULL, NULL, (PCRE2_SPTR) "\\ufffd", PCRE2_ZERO_TERMINATED,
                                 (PCRE2_UCHAR *)copy, &(size_t){bytes + 1}) < 0) {
        free(copy);
        copy = NULL;
    }
    pcre2_code_free(pattern);
    return copy;
}

static bool nests_within(json_t *value, int levels) {
    if (!json_is_array(value) && !json_is_object(value))
        return true;
    bool fits = levels > 0;
    for (size_t i = 0; fits && i < json_array_size(value); i++)
        fits = nests_within(json_array_get(value, i), levels - 1);
    for (void *at = json_object_iter(value); fits && at; at = json_object_iter_next(value, at))
        fits = nests_within(json_object_iter_value(at), levels - 1);
    return fits;
}

static assay_status explain(const char *name, const json_error_t *fault, assay_error *error) {
    enum json_error_code code = json_error_code(fault);
    if (!*fault->text || code == json_error_out_of_memory)
        return FAIL_NO_MEMORY(error);
    if (code == json_error_numeric_overflow || code == json_error_null_byte_in_key)
        return REFUSE(error, "%s has %s, at line %d, column %d", name,
                      code == json_error_numeric_overflow ? "a number too large for a double"
                                                          : "a key with \\u0000 in it",
                      fault->line, fault->column);
    return REFUSE(error, "%s is not valid JSON: line %d, column %d: %s", name, fault->line,
                  fault->column, fault->text);
}

assay_status json_parse(const char *name, const char *source, size_t bytes, int most_nesting,
                        json_t **result, assay_error *error) {
    size_t mark = byte_order_mark_bytes(source, bytes);
    source += mark;
    bytes -= mark;
    json_error_t fault = {0};
    json_t *value = load(source, bytes, &fault);
    if (!value && json_error_code(&fault) == json_error_invalid_syntax) {
        char *mended = without_half_pairs(source, bytes);
        fault = (json_error_t){0};
        value = mended ? load(mended, bytes, &fault) : NULL;
        free(mended);
    }
    *result = value && nests_within(value, most_nesting) ? value : NULL;
    if (*result)
        return ASSAY_OK;
    if (!value && json_error_code(&fault) != json_error_stack_overflow)
        return explain(name, &fault, error);
    json_decref(value);
    return REFUSE(error, "%s nests deeper than the limit of %d", name, most_nesting);
}
