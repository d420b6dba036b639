// What requests are held to, and answered with.
#pragma once

#include <assay/model.h>

// With which a template is tried.
#define SAMPLE_NAME "name_of_the_sample_tool"
#define SAMPLE_TOOLS                                                                               \
    "[{\"type\": \"function\", \"function\": {\"name\": \"" SAMPLE_NAME "\", \"description\": "    \
    "\"The time.\", \"parameters\": {\"type\": \"object\", \"properties\": {}}}}]"

// How a chat template writes an assistant's call of a tool.
typedef enum call_format {
    CALLS_LEFT_OUT,
    CALLS_KNOWN,
    CALLS_FOREIGN, // a reply is not searched for these
} call_format;

// What a chat template takes notice of.
typedef struct template_features {
    bool has_tools;
    bool needs_descriptions; // of tools, as gpt-oss's does
    call_format calls;
    bool has_switch; // for thinking
    bool has_effort; // of reasoning
} template_features;

typedef struct served_model {
    const char *name;
    int64_t vocab, context;
    const assay_tokenizer *tokenizer; // NULL if it has none, and then it takes only token ids
    template_features template;
    assay_sampling sampling;   // where a request says nothing
    const char *variables;     // for the chat template, likewise: a JSON object, or NULL
    bool takes_control_tokens; // in the text of a completion's prompt

    const char *const *ignored_fields; // of a body, and perhaps a tool's "strict"
    int ignored_count;
} served_model;

bool served_model_ignores(const served_model *self, const char *field);

// Finds out by rendering a short conversation with each, and without. `tokenizer` may be NULL.
template_features template_features_of(const assay_tokenizer *tokenizer);

// sample_call.c. Some models have another template for conversations with tools.
call_format template_call_format(const assay_tokenizer *tokenizer, bool has_tools);
