// What the engine gives for one choice in one step: a token, an end, or both.
#pragma once

#include <assay/engine.h>

typedef struct drawn {
    int choice;
    int32_t token; // −1: none
    assay_finish finish;
    int64_t cached_tokens;
    float logprob;
    int top_count;
    struct {
        int32_t token;
        float logprob;
    } top[ASSAY_MOST_TOP_LOGPROBS];
} drawn;
