// What GGUF's reader and writer of tokenizers share. GGUF does not list a tokenizer's steps: its
// models "llama" and "gemma4" imply them, and its model "gpt2" comes with a name for them.
#pragma once

#include "model/text/tokenizer.h"

#define KEY(name) "tokenizer.ggml." name
#define TEMPLATE_KEY "tokenizer.chat_template"
#define TOOL_TEMPLATE_KEY TEMPLATE_KEY ".tool_use"

typedef enum gguf_token_type {
    TYPE_NORMAL = 1,
    TYPE_UNKNOWN,
    TYPE_CONTROL,
    TYPE_USER_DEFINED,
    TYPE_UNUSED,
    TYPE_BYTE,
} gguf_token_type;

typedef struct preset {
    const char *name; // in tokenizer.ggml.pre
    const char *words;
    bool composes, isolates_digits, keeps_whole_words, begins_text;
} preset;

// NULL past the last. Of those that mean the same, the usual name comes first.
const preset *preset_at(int index);
assay_status preset_add_steps(const preset *self, step_list *steps, assay_error *error);
