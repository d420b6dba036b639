#include "base/value.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/c_locale.h"
#include "base/sizes.h"

value value_word(const char *word) {
    value self = {VALUE_WORD};
    snprintf(self.word, sizeof self.word, "%s", word);
    return self;
}

bool value_is_true(value self) {
    return self.integer != 0 || self.real != 0 || *self.word;
}

// ---- To and from text ----

assay_status value_read_number(const char **next, value *result, assay_error *error) {
    const char *start = *next;
    char *integer_end, *real_end;
    errno = 0;
    int64_t integer = strtoll(start, &integer_end, strncmp(start, "0x", 2) == 0 ? 16 : 10);
    bool overflowed = errno != 0;
    double real = c_strtod(start, &real_end);

    bool is_real = real_end > integer_end;
    *result = is_real ? value_real(real) : value_integer(integer);
    *next = real_end;
    if (real_end == start)
        return REFUSE(error, "a point must have a digit beside it");
    if (is_real ? !isfinite(real) : overflowed)
        return REFUSE(error, "%.*s is too large", (int)min_i64(real_end - start, 40), start);
    return ASSAY_OK;
}

static words real_in_words(double real) {
    words result;
    for (int digits = 15; digits <= 17; digits++) {
        *result.string = 0;
        string_append(result.string, sizeof result.string, "%.*g", digits, real);
        if (c_strtod(result.string, NULL) == real)
            break;
    }
    if (!strpbrk(result.string, ".e"))
        string_append(result.string, sizeof result.string, ".0");
    return result;
}

words value_in_words(value self) {
    if (self.kind == VALUE_REAL)
        return real_in_words(self.real);
    words result;
    if (self.kind == VALUE_INTEGER)
        snprintf(result.string, sizeof result.string, "%" PRId64, self.integer);
    else
        snprintf(result.string, sizeof result.string, "%s",
                 self.kind == VALUE_WORD ? self.word : (self.integer ? "true" : "false"));
    return result;
}

// ---- Operations ----

// Those from LOG2 on take one operand, and the others two.
// clang-format off
typedef enum operation {
    EQUAL, UNEQUAL, LESS, AT_MOST, MORE, AT_LEAST,
    ADD, SUBTRACT, MULTIPLY, MIN, MAX, POW, DIVIDE, REMAINDER, CEIL_DIV,
    LOG2, SQRT, OPERATION_COUNT,
} operation;

static const char *const operation_names[OPERATION_COUNT] = {
    "==", "!=", "<", "<=", ">", ">=",
    "+", "-", "*", "min", "max", "pow", "/", "%", "ceil_div",
    "log2", "sqrt",
};
// clang-format on

static double real_of(value self) {
    return self.kind == VALUE_REAL ? self.real : (double)self.integer;
}

static bool compare(operation which, value a, value b) {
    int order = (a.integer > b.integer) - (a.integer < b.integer);
    if (a.kind == VALUE_WORD || b.kind == VALUE_WORD)
        order = a.kind != b.kind || strcmp(a.word, b.word) != 0;
    else if (a.kind == VALUE_REAL || b.kind == VALUE_REAL)
        order = (real_of(a) > real_of(b)) - (real_of(a) < real_of(b));
    const bool outcomes[] = {order == 0, order != 0, order<0, order <= 0, order> 0, order >= 0};
    return outcomes[which];
}

static bool power_overflows(int64_t base, int64_t exponent, int64_t *result) {
    *result = 1;
    for (; exponent > 0; exponent /= 2)
        if ((exponent % 2 && __builtin_mul_overflow(*result, base, result)) ||
            (exponent > 1 && __builtin_mul_overflow(base, base, &base)))
            return true;
    return false;
}

static bool overflows(operation which, int64_t a, int64_t b, int64_t *result) {
    if (which >= DIVIDE && a == INT64_MIN && b == -1)
        return true;
    switch (which) {
    case ADD: return __builtin_add_overflow(a, b, result);
    case SUBTRACT: return __builtin_sub_overflow(a, b, result);
    case MULTIPLY: return __builtin_mul_overflow(a, b, result);
    case POW: return power_overflows(a, b, result);
    case MIN: *result = min_i64(a, b); break;
    case MAX: *result = max_i64(a, b); break;
    case DIVIDE: *result = a / b; break;
    case REMAINDER: *result = a % b; break;
    case CEIL_DIV: *result = a / b + (a % b != 0 && (a < 0) == (b < 0)); break;
    default: *result = __builtin_ctzll((uint64_t)a); break;
    }
    return false;
}

static double apply_to_reals(operation which, double a, double b) {
    switch (which) {
    case ADD: return a + b;
    case SUBTRACT: return a - b;
    case MULTIPLY: return a * b;
    case POW: return pow(a, b);
    case MIN: return fmin(a, b);
    case MAX: return fmax(a, b);
    case DIVIDE: return a / b;
    case REMAINDER: return fmod(a, b);
    case CEIL_DIV: return ceil(a / b);
    case LOG2: return log2(a);
    default: return sqrt(a);
    }
}

static bool gives_integer(operation which, value a, value b) {
    if (a.kind == VALUE_REAL || b.kind == VALUE_REAL || which == SQRT)
        return false;
    if (which == LOG2)
        return a.integer > 0 && (a.integer & (a.integer - 1)) == 0;
    return which != POW || b.integer >= 0;
}

static assay_status apply(operation which, value a, value b, value *result, assay_error *error) {
    const char *name = operation_names[which];
    if (which > UNEQUAL && (a.kind == VALUE_WORD || b.kind == VALUE_WORD))
        return REFUSE(error, "%s takes numbers, not the word '%s'", name,
                      a.kind == VALUE_WORD ? a.word : b.word);
    if (which >= DIVIDE && which <= CEIL_DIV && real_of(b) == 0)
        return REFUSE(error, "division by zero");
    if (which <= AT_LEAST) {
        *result = value_bool(compare(which, a, b));
    } else if (gives_integer(which, a, b)) {
        *result = value_integer(0);
        if (overflows(which, a.integer, b.integer, &result->integer))
            return REFUSE(error, "the result of %s does not fit in 64 bits", name);
    } else {
        *result = value_real(apply_to_reals(which, real_of(a), real_of(b)));
        if (!isfinite(result->real))
            return REFUSE(error, "the result of %s is not finite", name);
    }
    return ASSAY_OK;
}

assay_status value_apply(const char *name, const value *operands, int count, value *result,
                         assay_error *error) {
    for (operation which = EQUAL; which < OPERATION_COUNT; which++) {
        if (strcmp(name, operation_names[which]) != 0)
            continue;
        int wanted = which >= LOG2 ? 1 : 2;
        if (count != wanted)
            return REFUSE(error, "%s takes %d, not %d arguments", name, wanted, count);
        return apply(which, operands[0], operands[count - 1], result, error);
    }
    return REFUSE(error, "unknown function '%s'; there are min, max, ceil_div, log2, sqrt and pow",
                  name);
}
