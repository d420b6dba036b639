#include "model/text/jinja/operators.h"

#include <math.h>

#include "model/text/jinja/print.h"
#include "model/text/jinja/string_ops.h"

// Whether it overflows.
static bool raise_integer(int64_t base, int64_t exponent, int64_t *result) {
    for (*result = 1; exponent > 0; exponent /= 2) {
        if (exponent % 2 && __builtin_mul_overflow(*result, base, result))
            return true;
        if (exponent > 1 && __builtin_mul_overflow(base, base, &base))
            return true;
    }
    return false;
}

// The quotient rounds down, so the remainder has the divisor's sign.
static bool divide_integers(operation wanted, int64_t left, int64_t right, int64_t *result) {
    if (left == INT64_MIN && right == -1)
        return true;
    bool rounded_up = left % right != 0 && (left < 0) != (right < 0);
    *result = wanted == OPERATION_REMAINDER ? left % right + (rounded_up ? right : 0)
                                            : left / right - rounded_up;
    return false;
}

static int64_t compute_integer(sandbox *box, operation wanted, int64_t left, int64_t right) {
    int64_t result = 0;
    bool overflows;
    switch (wanted) {
    case OPERATION_ADD: overflows = __builtin_add_overflow(left, right, &result); break;
    case OPERATION_SUBTRACT: overflows = __builtin_sub_overflow(left, right, &result); break;
    case OPERATION_MULTIPLY:
    case OPERATION_SIGN: overflows = __builtin_mul_overflow(left, right, &result); break;
    case OPERATION_POWER: overflows = raise_integer(left, right, &result); break;
    default: overflows = divide_integers(wanted, left, right, &result);
    }
    if (overflows)
        sandbox_fail(box, "an integer does not fit in 64 bits");
    return result;
}

static double compute_real(operation wanted, double left, double right) {
    switch (wanted) {
    case OPERATION_ADD: return left + right;
    case OPERATION_SUBTRACT: return left - right;
    case OPERATION_MULTIPLY:
    case OPERATION_SIGN: return left * right;
    case OPERATION_DIVIDE: return left / right;
    case OPERATION_POWER: return pow(left, right);
    default: break;
    }
    double remainder = fmod(left, right);
    if (remainder != 0 && (remainder < 0) != (right < 0))
        remainder += right;
    return wanted == OPERATION_REMAINDER ? remainder : round((left - remainder) / right);
}

static object compute(sandbox *box, operation wanted, object left, object right) {
    double first = object_real(box, left), second = object_real(box, right);
    if (second == 0 && wanted >= OPERATION_DIVIDE && wanted <= OPERATION_REMAINDER)
        sandbox_fail(box, "division by zero");
    bool is_integer = is_whole(left) && is_whole(right) && wanted != OPERATION_DIVIDE &&
                      !(wanted == OPERATION_POWER && second < 0);
    object result = is_integer
                        ? integer_object(compute_integer(box, wanted, left.integer, right.integer))
                        : float_object(compute_real(wanted, first, second));
    result.is_given = left.is_given || right.is_given;
    return result;
}

static object join(sandbox *box, traced left, traced right) {
    traced_add(box, &left, right);
    return string_object(box, left);
}

static object add_strings(sandbox *box, object left, object right) {
    bool is_markup = left.is_markup || right.is_markup;
    traced first = object_string(box, left), second = object_string(box, right);
    object result = join(box, is_markup && !left.is_markup ? traced_escape_html(box, first) : first,
                         is_markup && !right.is_markup ? traced_escape_html(box, second) : second);
    result.is_markup = is_markup;
    return result;
}

static void add_all(sandbox *box, list *out, const list *items) {
    sandbox_step(box, 1);
    for (size_t i = 0; i < items->count; i++)
        list_add(box, out, items->items[i]);
}

static bool is_repeatable(object self) {
    return self.kind == IS_STRING || self.kind == IS_LIST || self.kind == IS_TUPLE;
}

static object add(sandbox *box, object left, object right) {
    if (left.kind == IS_STRING)
        return add_strings(box, left, right);
    if (!is_repeatable(left))
        return compute(box, OPERATION_ADD, left, right);
    if (right.kind != left.kind)
        object_refuse(box, right, object_kind_name(left));
    list *both = NEW(box, list);
    add_all(box, both, left.list);
    add_all(box, both, right.list);
    return list_object(left.kind, both);
}

static object repeat(sandbox *box, object self, int64_t times) {
    traced string = NO_TEXT;
    list *items = NEW(box, list);
    for (int64_t i = 0; i < times; i++) {
        if (self.kind == IS_STRING)
            traced_add(box, &string, *self.string);
        else
            add_all(box, items, self.list);
    }
    return self.kind == IS_STRING ? string_object(box, string) : list_object(self.kind, items);
}

static bool is_at_most(sandbox *box, object smaller, object larger) {
    return object_is_less(box, smaller, larger) || object_equals(box, smaller, larger);
}

object object_operate(sandbox *box, operation wanted, object left, object right) {
    switch (wanted) {
    case OPERATION_EQUAL: return boolean_object(object_equals(box, left, right));
    case OPERATION_UNEQUAL: return boolean_object(!object_equals(box, left, right));
    case OPERATION_LESS: return boolean_object(object_is_less(box, left, right));
    case OPERATION_AT_MOST: return boolean_object(is_at_most(box, left, right));
    case OPERATION_GREATER: return boolean_object(object_is_less(box, right, left));
    case OPERATION_AT_LEAST: return boolean_object(is_at_most(box, right, left));
    case OPERATION_IN: return boolean_object(object_contains(box, right, left));
    case OPERATION_NOT_IN: return boolean_object(!object_contains(box, right, left));
    case OPERATION_JOIN: return join(box, object_text(box, left), object_text(box, right));
    case OPERATION_ADD: return add(box, left, right);
    default: break;
    }
    if (wanted == OPERATION_MULTIPLY && is_repeatable(left))
        return repeat(box, left, object_integer(box, right));
    if (wanted == OPERATION_MULTIPLY && is_repeatable(right))
        return repeat(box, right, object_integer(box, left));
    if (wanted == OPERATION_REMAINDER && left.kind == IS_STRING)
        return string_object(box, format_with_percent(box, *left.string, right));
    return compute(box, wanted, left, right);
}
