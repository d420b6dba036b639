// Running a parsed template.
#pragma once

#include "model/text/jinja/builtins.h"
#include "model/text/jinja/syntax.h"

// The names that the template, a macro or one turn of a loop has set. An `if` has none of its own.
typedef struct frame {
    sandbox *box;
    dict names;
    struct frame *outer;
} frame;

typedef struct macro {
    const node *definition;
    frame *outer; // where it was defined
} macro;

frame *frame_within(frame *outer);

// evaluate.c
object jinja_evaluate(frame *scope, const node *expression);

// execute.c. Returns what the statements write.
traced jinja_execute(frame *scope, const node *first);
