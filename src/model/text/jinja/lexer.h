// A template's text as a list of lexemes, with comments and controlled white space removed.
#pragma once

#include "model/text/jinja/values.h"

typedef enum lexeme_kind {
    LEX_END, // of the template
    LEX_TEXT,
    LEX_OPEN_OUTPUT,    // {{
    LEX_OPEN_STATEMENT, // {%
    LEX_CLOSE,          // }} or %}
    LEX_NAME,
    LEX_SYMBOL,
    LEX_LITERAL,
} lexeme_kind;

typedef struct lexeme {
    lexeme_kind kind;
    int line;
    span spelling;
    object value;              // of a literal; a text or a name as a string
    const struct lexeme *next; // the end is followed by itself
} lexeme;

const lexeme *jinja_lex(sandbox *box, span source);
