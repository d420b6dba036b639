// Expressions, by recursive descent, with Jinja's precedence.
#include "base/sizes.h"
#include "model/text/jinja/parser.h"

// ---- Reading lexemes ----

bool parser_is_at(const parser *self, const char *word) {
    return (self->at->kind == LEX_NAME || self->at->kind == LEX_SYMBOL) &&
           span_equals(self->at->spelling, span_of(word));
}

void parser_advance(parser *self) {
    self->at = self->at->next;
    self->box->line = self->at->line;
}

bool parser_skip(parser *self, const char *word) {
    bool is_there = parser_is_at(self, word);
    if (is_there)
        parser_advance(self);
    return is_there;
}

void parser_refuse(parser *self, const char *expected) {
    sandbox_fail(self->box, "expected %s, not '%.*s'", expected, SPAN_SHOWN(self->at->spelling));
}

void parser_expect(parser *self, const char *word) {
    if (!parser_skip(self, word))
        sandbox_fail(self->box, "expected '%s', not '%.*s'", word, SPAN_SHOWN(self->at->spelling));
}

node *parser_node(parser *self, node_kind kind) {
    node *result = NEW(self->box, node);
    *result = (node){.kind = kind, .line = self->at->line};
    return result;
}

node *parser_named_node(parser *self, node_kind kind) {
    if (self->at->kind != LEX_NAME)
        parser_refuse(self, "a name");
    node *result = parser_node(self, kind);
    result->name = self->at->spelling;
    result->value = self->at->value;
    parser_advance(self);
    return result;
}

static node *constant(parser *self, object value) {
    node *result = parser_node(self, NODE_CONSTANT);
    result->value = value;
    return result;
}

static node *around(parser *self, node_kind kind, node *subject) {
    node *result = parser_node(self, kind);
    result->subject = subject;
    return result;
}

static node *negation(parser *self, node *operand) {
    node *result = parser_node(self, NODE_NOT);
    result->operand = operand;
    return result;
}

// ---- Lists of things ----

// A comma may follow the last.
static node *parse_until(parser *self, const char *closer, node_reader *read_item) {
    node *first = NULL, **tail = &first;
    while (!parser_skip(self, closer)) {
        for (*tail = read_item(self); *tail;)
            tail = &(*tail)->next;
        if (!parser_is_at(self, closer) && !parser_skip(self, ","))
            parser_expect(self, closer);
    }
    return first;
}

static node *parse_pair(parser *self) {
    node *key = parse_expression(self);
    parser_expect(self, ":");
    key->next = parse_expression(self);
    return key;
}

static node *parse_argument(parser *self) {
    if (parser_is_at(self, "*") || parser_is_at(self, "**"))
        sandbox_fail(self->box, "unpacking arguments with * or ** is not supported");
    const lexeme *second = self->at->next;
    if (self->at->kind != LEX_NAME || !span_equals(second->spelling, span_of("=")))
        return parse_expression(self);
    node *keyword = parser_named_node(self, NODE_KEYWORD);
    parser_advance(self);
    keyword->operand = parse_expression(self);
    return keyword;
}

node *parse_arguments(parser *self) {
    return parse_until(self, ")", parse_argument);
}

node *parse_tuple(parser *self, node_reader *read_item) {
    node *last = read_item(self);
    if (!parser_is_at(self, ","))
        return last;
    node *tuple = parser_node(self, NODE_TUPLE);
    tuple->items = last;
    while (parser_skip(self, ",") && self->at->kind != LEX_CLOSE && !parser_is_at(self, ")") &&
           !parser_is_at(self, "in"))
        last = last->next = read_item(self);
    return tuple;
}

// ---- The tightest ----

static node *parse_literal(parser *self) {
    node *result = constant(self, self->at->value);
    parser_advance(self);
    while (result->value.kind == IS_STRING && self->at->kind == LEX_LITERAL &&
           self->at->value.kind == IS_STRING) {
        traced joined = *result->value.string;
        traced_add(self->box, &joined, *self->at->value.string);
        result->value = string_object(self->box, joined);
        parser_advance(self);
    }
    return result;
}

static node *parse_primary(parser *self) {
    if (self->at->kind == LEX_LITERAL)
        return parse_literal(self);
    if (parser_skip(self, "true") || parser_skip(self, "True"))
        return constant(self, boolean_object(true));
    if (parser_skip(self, "false") || parser_skip(self, "False"))
        return constant(self, boolean_object(false));
    if (parser_skip(self, "none") || parser_skip(self, "None"))
        return constant(self, NONE);
    if (self->at->kind == LEX_NAME)
        return parser_named_node(self, NODE_NAME);
    node *result;
    if (parser_skip(self, "(")) {
        result = parser_is_at(self, ")") ? parser_node(self, NODE_TUPLE)
                                         : parse_tuple(self, parse_expression);
        parser_expect(self, ")");
    } else if (parser_skip(self, "[")) {
        result = parser_node(self, NODE_LIST);
        result->items = parse_until(self, "]", parse_expression);
    } else if (parser_skip(self, "{")) {
        result = parser_node(self, NODE_DICT);
        result->items = parse_until(self, "}", parse_pair);
    } else {
        parser_refuse(self, "an expression");
    }
    return result;
}

static node *parse_bound(parser *self) {
    return parser_is_at(self, ":") || parser_is_at(self, "]") ? constant(self, NONE)
                                                              : parse_expression(self);
}

static node *parse_subscript(parser *self, node *subject) {
    node *result = around(self, NODE_ITEM, subject);
    node *first = parser_is_at(self, ":") ? constant(self, NONE) : parse_expression(self);
    if (parser_skip(self, ":")) {
        result->kind = NODE_SLICE;
        result->items = first;
        first->next = parse_bound(self);
        first->next->next = parser_skip(self, ":") ? parse_bound(self) : constant(self, NONE);
    } else {
        result->operand = first;
    }
    parser_expect(self, "]");
    return result;
}

static node *parse_attribute(parser *self, node *subject) {
    bool is_index = self->at->kind == LEX_LITERAL && self->at->value.kind == IS_INTEGER;
    node *result =
        is_index ? parser_node(self, NODE_ITEM) : parser_named_node(self, NODE_ATTRIBUTE);
    result->subject = subject;
    result->operand = is_index ? parse_literal(self) : NULL;
    return result;
}

static node *parse_postfix(parser *self, node *subject) {
    while (true) {
        if (parser_skip(self, ".")) {
            subject = parse_attribute(self, subject);
        } else if (parser_skip(self, "[")) {
            subject = parse_subscript(self, subject);
        } else if (parser_skip(self, "(")) {
            subject = around(self, NODE_CALL, subject);
            subject->items = parse_arguments(self);
        } else {
            return subject;
        }
    }
}

node *parse_filter(parser *self, node *subject) {
    node *result = parser_named_node(self, NODE_FILTER);
    result->subject = subject;
    result->items = parser_skip(self, "(") ? parse_arguments(self) : NULL;
    return result;
}

// A test's one argument needs no brackets: `is divisibleby 3`.
static bool is_at_bare_argument(const parser *self) {
    if (self->at->kind == LEX_NAME)
        return !parser_is_at(self, "and") && !parser_is_at(self, "or") &&
               !parser_is_at(self, "else") && !parser_is_at(self, "if");
    return self->at->kind == LEX_LITERAL || parser_is_at(self, "[") || parser_is_at(self, "{");
}

static node *parse_test(parser *self, node *subject) {
    bool is_negated = parser_skip(self, "not");
    node *result = parser_named_node(self, NODE_TEST);
    result->subject = subject;
    if (parser_skip(self, "("))
        result->items = parse_arguments(self);
    else if (is_at_bare_argument(self))
        result->items = parse_postfix(self, parse_primary(self));
    return is_negated ? negation(self, result) : result;
}

// A sign is a product with 1 or -1, which binds more tightly than any filter.
static node *parse_signed(parser *self) {
    bool is_negative = parser_skip(self, "-");
    if (!is_negative && !parser_skip(self, "+"))
        return parse_postfix(self, parse_primary(self));
    sandbox_enter(self->box);
    node *result = around(self, NODE_OPERATION, parse_signed(self));
    sandbox_leave(self->box);
    result->operation = OPERATION_SIGN;
    result->operand = constant(self, integer_object(is_negative ? -1 : 1));
    return result;
}

static node *parse_filtered(parser *self) {
    node *result = parse_signed(self);
    while (true) {
        if (parser_skip(self, "|"))
            result = parse_filter(self, result);
        else if (parser_skip(self, "is"))
            result = parse_test(self, result);
        else
            return result;
    }
}

// ---- Operators ----

enum { COMPARING, ADDING, JOINING, MULTIPLYING, RAISING, LEVEL_COUNT };

static bool skip_operator(parser *self, int level, operation *found) {
    static const struct {
        const char *spelling;
        int level;
        operation operation;
    } operators[] = {
        {"==", COMPARING, OPERATION_EQUAL},
        {"!=", COMPARING, OPERATION_UNEQUAL},
        {"<", COMPARING, OPERATION_LESS},
        {"<=", COMPARING, OPERATION_AT_MOST},
        {">", COMPARING, OPERATION_GREATER},
        {">=", COMPARING, OPERATION_AT_LEAST},
        {"in", COMPARING, OPERATION_IN},
        {"not", COMPARING, OPERATION_NOT_IN},
        {"+", ADDING, OPERATION_ADD},
        {"-", ADDING, OPERATION_SUBTRACT},
        {"~", JOINING, OPERATION_JOIN},
        {"*", MULTIPLYING, OPERATION_MULTIPLY},
        {"/", MULTIPLYING, OPERATION_DIVIDE},
        {"//", MULTIPLYING, OPERATION_FLOOR_DIVIDE},
        {"%", MULTIPLYING, OPERATION_REMAINDER},
        {"**", RAISING, OPERATION_POWER},
    };
    for (int i = 0; i < COUNT_OF(operators); i++) {
        if (operators[i].level != level || !parser_skip(self, operators[i].spelling))
            continue;
        *found = operators[i].operation;
        if (*found == OPERATION_NOT_IN)
            parser_expect(self, "in");
        return true;
    }
    return false;
}

static node *parse_arithmetic(parser *self, int level) {
    if (level == LEVEL_COUNT)
        return parse_filtered(self);
    node *result = parse_arithmetic(self, level + 1);
    for (operation found; skip_operator(self, level, &found);) {
        result = around(self, NODE_OPERATION, result);
        result->operation = found;
        result->operand = parse_arithmetic(self, level + 1);
    }
    return result;
}

static node *parse_comparison(parser *self) {
    node *chain = around(self, NODE_CHAIN, parse_arithmetic(self, ADDING)), **tail = &chain->items;
    for (operation found; skip_operator(self, COMPARING, &found); tail = &(*tail)->next) {
        *tail = parser_node(self, NODE_OPERATION);
        (*tail)->operation = found;
        (*tail)->operand = parse_arithmetic(self, ADDING);
    }
    return chain->items ? chain : chain->subject;
}

static node *parse_negation(parser *self) {
    sandbox_enter(self->box);
    node *result =
        parser_skip(self, "not") ? negation(self, parse_negation(self)) : parse_comparison(self);
    sandbox_leave(self->box);
    return result;
}

static node *parse_series(parser *self, const char *word, node_kind kind, node_reader *read_item) {
    node *result = read_item(self);
    while (parser_skip(self, word)) {
        result = around(self, kind, result);
        result->operand = read_item(self);
    }
    return result;
}

static node *parse_conjunction(parser *self) {
    return parse_series(self, "and", NODE_AND, parse_negation);
}

node *parse_disjunction(parser *self) {
    return parse_series(self, "or", NODE_OR, parse_conjunction);
}

node *parse_expression(parser *self) {
    sandbox_enter(self->box);
    node *result = parse_disjunction(self);
    while (parser_skip(self, "if")) {
        result = around(self, NODE_CHOICE, result);
        result->condition = parse_disjunction(self);
        result->otherwise = parser_skip(self, "else") ? parse_expression(self) : NULL;
    }
    sandbox_leave(self->box);
    return result;
}
