// A parsed template.
#pragma once

#include "model/text/jinja/operators.h"

// Each kind, with the fields that it uses.
typedef enum node_kind {
    NODE_CONSTANT,  // value
    NODE_NAME,      // name
    NODE_LIST,      // items
    NODE_TUPLE,     // items
    NODE_DICT,      // items: keys and values in turn
    NODE_ATTRIBUTE, // subject.name
    NODE_ITEM,      // subject[operand]
    NODE_SLICE,     // subject[items]: start, stop and step
    NODE_CALL,      // subject(items)
    NODE_KEYWORD,   // name=operand, among arguments or parameters
    NODE_FILTER,    // subject | name(items)
    NODE_TEST,      // subject is name(items)
    NODE_NOT,       // operand
    NODE_AND,       // subject, operand
    NODE_OR,        // subject, operand
    NODE_OPERATION, // subject, operation, operand
    NODE_CHAIN,     // subject, then items that each have an operation and an operand: a < b < c
    NODE_CHOICE,    // subject if condition else otherwise
    NODE_CAPTURE,   // the text that body writes

    NODE_OUTPUT, // operand
    NODE_IF,     // condition, body, otherwise
    NODE_FOR,    // target in operand if condition, body, otherwise
    NODE_SET,    // target = operand
    NODE_MACRO,  // an expression: items are its parameters, body
    NODE_SCOPE,  // body, with names of its own
    NODE_BREAK,
    NODE_CONTINUE,
} node_kind;

typedef struct node {
    node_kind kind;
    int line;
    span name;
    object value; // or the name, as a string
    operation operation;
    struct node *subject, *operand, *condition, *target;
    struct node *items, *body, *otherwise; // each the first of a list
    struct node *next;
} node;

// Returns the first statement; NULL if there is none.
const node *jinja_parse(sandbox *box, span source);
