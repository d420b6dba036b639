// What the parsers of statements and of expressions share.
#pragma once

#include "model/text/jinja/lexer.h"
#include "model/text/jinja/syntax.h"

typedef struct parser {
    sandbox *box;
    const lexeme *at;
    bool is_in_loop;
} parser;

// `word` is a name or a symbol.
bool parser_is_at(const parser *self, const char *word);
bool parser_skip(parser *self, const char *word);
void parser_expect(parser *self, const char *word);
void parser_advance(parser *self);
_Noreturn void parser_refuse(parser *self, const char *expected);

node *parser_node(parser *self, node_kind kind);
node *parser_named_node(parser *self, node_kind kind); // reads the name

typedef node *node_reader(parser *self);

node_reader parse_expression;
node_reader parse_disjunction; // an expression that leaves an `if` after it alone

// One item, or a tuple of those with commas between them.
node *parse_tuple(parser *self, node_reader *read_item);

// After the opening bracket.
node *parse_arguments(parser *self);
node *parse_filter(parser *self, node *subject); // after the bar
