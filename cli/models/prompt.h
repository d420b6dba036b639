// The first prompt of `assay run`, from -p, -f and whatever is piped beside them.
#pragma once

#include "cli.h"

typedef struct prompt {
    text text;
    bool has_given_up; // on standard input, which was open but silent
} prompt;

// For options that have -p or -f. Free the text even after a failure.
assay_status prompt_gather(const options *options, prompt *self, assay_error *error);

// Fails if text has come on standard input since that was given up on.
assay_status prompt_check_nothing_missed(const prompt *self, assay_error *error);
