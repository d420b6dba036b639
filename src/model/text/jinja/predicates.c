// Jinja's tests, as in `x is defined`.
#include "model/text/jinja/builtins.h"
#include "model/text/jinja/operators.h"
#include "model/text/jinja/print.h"
#include "model/text/jinja/string_ops.h"

#define KIND(name) (1 << IS_##name)

// Python asks only whether a value has the methods for it, and the undefined has them all.
enum {
    SEQUENCES = KIND(UNDEFINED) | KIND(STRING) | KIND(LIST) | KIND(TUPLE) | KIND(DICT),
    ITERABLES = SEQUENCES | KIND(VIEW) | KIND(GENERATOR) | KIND(LOOP),
    CALLABLES = KIND(UNDEFINED) | KIND(MACRO) | KIND(METHOD) | KIND(LOOP),
};

static object test_kind(const call *self) {
    return boolean_object(self->variant & (1 << self->subject.kind));
}

static object test_boolean(const call *self) {
    return boolean_object(self->subject.kind == IS_BOOLEAN &&
                          self->subject.integer == self->variant);
}

// The variant is the remainder that is wanted.
static object test_remainder(const call *self) {
    object divisor = is_left_out(self->at[0]) ? integer_object(2) : self->at[0];
    object remainder = object_operate(self->box, OPERATION_REMAINDER, self->subject, divisor);
    return boolean_object(object_real(self->box, remainder) == self->variant);
}

static object test_operation(const call *self) {
    return object_operate(self->box, (operation)self->variant, self->subject, self->at[0]);
}

static object test_sameas(const call *self) {
    object left = self->subject, right = self->at[0];
    if (left.kind != right.kind || left.kind == IS_UNDEFINED)
        return boolean_object(false);
    return boolean_object(left.kind > IS_STRING ? left.list == right.list
                                                : object_equals(self->box, left, right));
}

static object test_case(const call *self) {
    return boolean_object(traced_has_case(self->box, object_text(self->box, self->subject),
                                          (letter_case)self->variant));
}

#define COMPARISON(name, operation)                                                                \
    { name, test_operation, {"other"}, .required = 1, .variant = OPERATION_##operation }

const builtin jinja_tests[] = {
    {"defined", test_kind, .variant = ~KIND(UNDEFINED)},
    {"undefined", test_kind, .variant = KIND(UNDEFINED)},
    {"none", test_kind, .variant = KIND(NONE)},
    {"boolean", test_kind, .variant = KIND(BOOLEAN)},
    {"integer", test_kind, .variant = KIND(INTEGER)},
    {"float", test_kind, .variant = KIND(FLOAT)},
    {"number", test_kind, .variant = KIND(BOOLEAN) | KIND(INTEGER) | KIND(FLOAT)},
    {"string", test_kind, .variant = KIND(STRING)},
    {"mapping", test_kind, .variant = KIND(DICT)},
    {"sequence", test_kind, .variant = SEQUENCES},
    {"iterable", test_kind, .variant = ITERABLES},
    {"callable", test_kind, .variant = CALLABLES},
    {"true", test_boolean, .variant = true},
    {"false", test_boolean, .variant = false},
    {"even", test_remainder, .variant = 0},
    {"odd", test_remainder, .variant = 1},
    {"divisibleby", test_remainder, {"num"}, .required = 1},
    {"sameas", test_sameas, {"other"}, .required = 1},
    {"upper", test_case, .variant = CASE_UPPER},
    {"lower", test_case, .variant = CASE_LOWER},
    COMPARISON("in", IN),
    COMPARISON("==", EQUAL),
    COMPARISON("eq", EQUAL),
    COMPARISON("equalto", EQUAL),
    COMPARISON("!=", UNEQUAL),
    COMPARISON("ne", UNEQUAL),
    COMPARISON("<", LESS),
    COMPARISON("lt", LESS),
    COMPARISON("lessthan", LESS),
    COMPARISON("<=", AT_MOST),
    COMPARISON("le", AT_MOST),
    COMPARISON(">", GREATER),
    COMPARISON("gt", GREATER),
    COMPARISON("greaterthan", GREATER),
    COMPARISON(">=", AT_LEAST),
    COMPARISON("ge", AT_LEAST),
    {0},
};
