// Running requests through an engine on a tiny model, with its books audited after each step.
#pragma once

#include "engine/batching/engine.h"
#include "support/tiny_models.h"

enum { LONGEST_ANSWER = 128, TOP_KEPT = 3 };

// All that one request's events have said.
typedef struct answer {
    int64_t id, count;
    int32_t tokens[LONGEST_ANSWER], top_tokens[LONGEST_ANSWER][TOP_KEPT];
    float logprobs[LONGEST_ANSWER], top_logprobs[LONGEST_ANSWER][TOP_KEPT];
    char text[256], failure[128];
    assay_finish finish;
    int stop;
    assay_usage usage;
    bool is_cancelled;
} answer;

// It stays open until the next call, which may be with no model.
assay_engine *tiny_engine(const assay_model *model, const assay_engine_options *options);

// `heard` must outlive the request.
void engine_ask(assay_engine *engine, assay_request request, answer *heard);

void engine_step_once(assay_engine *engine);
void engine_run_out(assay_engine *engine);
answer engine_answer_alone(assay_engine *engine, assay_request request);
