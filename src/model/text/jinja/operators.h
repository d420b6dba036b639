// Operators, attributes and subscripts, with Python's meanings. Integers have 64 bits, and overflow
// is refused.
#pragma once

#include "model/text/jinja/values.h"

typedef enum operation {
    OPERATION_EQUAL,
    OPERATION_UNEQUAL,
    OPERATION_LESS,
    OPERATION_AT_MOST,
    OPERATION_GREATER,
    OPERATION_AT_LEAST,
    OPERATION_IN,
    OPERATION_NOT_IN,
    OPERATION_JOIN, // ~
    OPERATION_ADD,
    OPERATION_SUBTRACT,
    OPERATION_MULTIPLY,
    OPERATION_SIGN, // a product of numbers only
    OPERATION_DIVIDE,
    OPERATION_FLOOR_DIVIDE,
    OPERATION_REMAINDER,
    OPERATION_POWER,
} operation;

object object_operate(sandbox *box, operation wanted, object left, object right);

// subscripts.c. As in Jinja, `a.b` looks for a method and then for an item, and `a['b']` the other
// way round. What is not there is undefined; but to look within the undefined is an error.
object object_attribute(sandbox *box, object self, const span *name);
object object_item(sandbox *box, object self, object key);
object object_slice(sandbox *box, object self, object start, object stop, object step);
