// Jinja, as transformers configures it for chat templates: trim_blocks, lstrip_blocks, loop
// controls and a sandbox in which lists and dicts cannot be changed.
//
// A template comes with a downloaded file. It reaches nothing but its variables and the clock, and
// whatever it asks for that is not implemented is refused by line.
#pragma once

#include <jansson.h>

#include "model/text/span.h"

enum {
    JINJA_MOST_SOURCE_BYTES = 1 << 20,
    JINJA_MOST_TEXT_BYTES = 16 << 20, // of the output, and of any string on the way
    JINJA_MOST_MEMORY = 512 << 20,
    JINJA_MOST_STEPS = 50 * 1000 * 1000,
    JINJA_MOST_DEPTH = 256, // of blocks, expressions, calls and values, all together
};

// Where a byte of text came from.
typedef enum text_origin {
    FROM_TEMPLATE = 0, // or from one of its own variables, such as bos_token
    FROM_CALLER = 1,
} text_origin;

typedef struct jinja_input {
    span source;
    json_t *own, *given; // objects of variables, or NULL; `given` ones are FROM_CALLER
    // Given strings that count as the template's own where they are the value of `own_key`, so
    // that it can spell '<|' + message.role + '|>'. The list ends with NULL.
    const char *own_key, *const *own_words;
} jinja_input;

typedef struct jinja_output {
    text text;    // valid UTF-8
    text origins; // a text_origin for each of its bytes
} jinja_output;

// An error begins with "line N: ". It is ASSAY_ERROR_ARGUMENT if the template raised it.
assay_status jinja_render(const jinja_input *input, jinja_output *output, assay_error *error);
void jinja_output_free(jinja_output *self);
