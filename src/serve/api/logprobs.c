// Log-probabilities, in the form of a chat and in the older one of a completion.
#include <inttypes.h>

#include "serve/api/choice.h"
#include "serve/api/json_text.h"

static void add_name(const answer_choice *self, int32_t token, text *out) {
    size_t bytes;
    const char *spelling = assay_decoder_spell(self->speller, token, &bytes);
    if (bytes > 0)
        json_text_add_bytes(out, spelling, bytes);
    else // as vLLM names it
        text_add(out, "\"token_id:%" PRId32 "\"", token);
}

static void add_members(const answer_choice *self, int32_t token, float logprob, text *out) {
    text_add(out, "\"token\":");
    add_name(self, token, out);
    text_add(out, ",\"logprob\":");
    json_text_add_logprob(out, logprob);
    text_add(out, ",\"bytes\":[");
    size_t bytes;
    const char *spelling = assay_decoder_spell(self->speller, token, &bytes);
    for (size_t i = 0; i < bytes; i++)
        text_add(out, "%s%d", i ? "," : "", (uint8_t)spelling[i]);
    text_add(out, "]");
}

static void add_for_chat(answer_choice *self, const drawn *next) {
    text *out = &self->logprobs;
    json_text_separate(out);
    text_add(out, "{");
    add_members(self, next->token, next->logprob, out);
    text_add(out, ",\"top_logprobs\":[");
    for (int i = 0; i < next->top_count; i++) {
        text_add(out, "%s{", i ? "," : "");
        add_members(self, next->top[i].token, next->top[i].logprob, out);
        text_add(out, "}");
    }
    text_add(out, "]}");
}

static void add_pair(const answer_choice *self, int32_t token, float logprob, text *out) {
    add_name(self, token, out);
    text_add(out, ":");
    json_text_add_logprob(out, logprob);
}

static void add_offset(answer_choice *self, int32_t token) {
    json_text_separate(&self->offsets);
    text_add(&self->offsets, "%" PRId64, self->characters);
    size_t bytes;
    const char *piece = assay_decoder_add(self->speller, token, &bytes);
    for (size_t i = 0; i < bytes; i++)
        self->characters += (piece[i] & 0xc0) != 0x80;
}

// The likeliest tokens are an object, which always has the one that was drawn.
static void add_for_completion(answer_choice *self, const drawn *next) {
    json_text_separate(&self->token_names);
    add_name(self, next->token, &self->token_names);
    json_text_separate(&self->logprobs);
    json_text_add_logprob(&self->logprobs, next->logprob);
    add_offset(self, next->token);

    text *out = &self->top_logprobs;
    json_text_separate(out);
    text_add(out, "{");
    bool has_drawn = false;
    for (int i = 0; i < next->top_count; i++) {
        text_add(out, "%s", i ? "," : "");
        add_pair(self, next->top[i].token, next->top[i].logprob, out);
        has_drawn |= next->top[i].token == next->token;
    }
    if (!has_drawn) {
        text_add(out, "%s", next->top_count ? "," : "");
        add_pair(self, next->token, next->logprob, out);
    }
    text_add(out, "}");
}

void choice_add_logprobs(answer_choice *self, const drawn *next) {
    (self->request->is_chat ? add_for_chat : add_for_completion)(self, next);
}

static void write_list(text *out, const char *before, text *items) {
    text_add(out, "%s:[", before);
    json_text_move(out, items);
    text_add(out, "]");
}

void choice_write_logprobs(answer_choice *self, text *out) {
    const api_request *request = self->request;
    if (!request->settings.logprobs || (request->is_streamed && self->logprobs.length == 0)) {
        text_add(out, "null");
    } else if (request->is_chat) {
        write_list(out, "{\"content\"", &self->logprobs);
        text_add(out, ",\"refusal\":null}");
    } else {
        write_list(out, "{\"tokens\"", &self->token_names);
        write_list(out, ",\"token_logprobs\"", &self->logprobs);
        write_list(out, ",\"top_logprobs\"", &self->top_logprobs);
        write_list(out, ",\"text_offset\"", &self->offsets);
        text_add(out, "}");
    }
}
