// The body that answers a request: one JSON object, or a stream of server-sent events.
#pragma once

#include "serve/api/choice.h"

typedef struct api_answer {
    const api_request *request;
    answer_choice *choices;
    int choice_count, open_count; // the second are those that have not ended
    text head;                    // of the object, or of each chunk: up to its "choices"
    text output;                  // what is ready to send; the caller takes from it
} api_answer;

// `key` is random, for its ids. Close the answer even after a failure.
assay_status answer_open(api_answer *self, const served_model *model, const api_request *request,
                         uint64_t key, assay_error *error);
void answer_close(api_answer *self);

// Ignores what comes for a choice that has ended. The output is whole once none is open.
assay_status answer_add(api_answer *self, const drawn *next, assay_error *error);

// Ends a stream with an error in place of the rest.
void answer_break_off(api_answer *self, const api_fault *fault);

assay_usage answer_usage(const api_answer *self);
