// Specialising and unrolling source text, with the part of Tera and Jinja that kernels use:
//
//     {{ EXPR }}
//     {% if EXPR %}  {% elif EXPR %}  {% else %}  {% endif %}      an unknown name is false here
//     {% for NAME in range(END) %}  {% endfor %}       or range(start=A, end=B, step_by=C)
//     {% set NAME = EXPR %}                            until the loop's body or the file ends
//     {% include "PATH" %}
//
// A minus inside a tag's bracket, as in `-%}`, removes the white space beyond it. A line that holds
// only a {% tag %} leaves nothing behind.
#pragma once

#include "base/embedded.h"
#include "base/expression.h"

typedef struct source_line {
    const char *path; // points into the template, or its list of files
    int number;       // from 1
} source_line;

typedef struct template_source {
    const char *path, *text;
    const embedded_file *includes; // NULL if it may include nothing
    // For C, whose initialisers have `{{` too: only an expression that uses the template's names,
    // and no others, is replaced.
    bool has_double_braces;
} template_source;

// Expanded text that knows where each of its lines came from. Zero is a valid empty one.
typedef struct expansion {
    text text;
    source_line *origins;
    int line_count, line_capacity;
} expansion;

// Appends to the expansion. An error begins with "PATH:LINE: ".
assay_status template_expand(const template_source *source, const scope *scope, expansion *out,
                             assay_error *error);

// Where the first visible character of line `number` came from; {0} if there is no such line.
source_line expansion_origin(const expansion *self, int number);

void expansion_free(expansion *self);
