#include "serve/api/choice.h"

#include <inttypes.h>

#include "base/hash.h"
#include "base/sizes.h"
#include "serve/api/json_text.h"

// ---- Parts ----

// Ends the last item of `calls`. A chunk may go on with a call that an earlier one began.
static void close_call(answer_choice *self) {
    if (self->calls.length == 0 && self->arguments.length == 0)
        return;
    if (self->calls.length == 0)
        text_add(&self->calls, "{\"index\":%d,\"function\":{", self->call_count - 1);
    text_add(&self->calls, "\"arguments\":");
    json_text_add_bytes(&self->calls, text_string(&self->arguments), self->arguments.length);
    text_add(&self->calls, "}}");
    self->calls.failed |= self->arguments.failed;
    self->arguments.length = 0;
}

static void open_call(answer_choice *self, const char *name, size_t bytes) {
    close_call(self);
    json_text_separate(&self->calls);
    text_add(&self->calls, "{");
    if (self->request->is_streamed)
        text_add(&self->calls, "\"index\":%d,", self->call_count);
    text_add(&self->calls, "\"id\":\"call_%016" PRIx64 "\",\"type\":\"function\",",
             random_at(self->key, (uint64_t)self->call_count++));
    text_add(&self->calls, "\"function\":{\"name\":");
    json_text_add_bytes(&self->calls, name, bytes);
    text_add(&self->calls, ",");
}

static void end(answer_choice *self, bool is_whole) {
    if (!self->finish_reason)
        self->finish_reason = !is_whole ? "length" : self->call_count > 0 ? "tool_calls" : "stop";
}

static void take_part(assay_part_kind kind, const char *part, size_t bytes, void *user) {
    answer_choice *self = user;
    bool is_past_only_call =
        kind != ASSAY_PART_ARGUMENTS && self->call_count > 0 && !self->request->allows_many_calls;
    if (kind == ASSAY_PART_STOP || is_past_only_call)
        end(self, true);
    if (self->finish_reason)
        return;
    switch (kind) {
    case ASSAY_PART_REASONING: text_add_bytes(&self->reasoning, part, bytes); break;
    case ASSAY_PART_CALL: open_call(self, part, bytes); break;
    case ASSAY_PART_ARGUMENTS: text_add_bytes(&self->arguments, part, bytes); break;
    default: text_add_bytes(&self->content, part, bytes);
    }
}

// ---- Tokens ----

assay_status choice_open(answer_choice *self, const served_model *model, const api_request *request,
                         int index, uint64_t key, assay_error *error) {
    *self = (answer_choice){.request = request, .index = index, .key = key};
    if (!model->tokenizer)
        return ASSAY_OK;
    const assay_tokens *prompt = &request->prompts[index / request->choices_per_prompt];
    size_t reply_start = prompt->count - request->opening_tokens;
    self->reply = assay_reply_new(
        model->tokenizer,
        ASSAY_REPLY(.visit = take_part, .user = self, .prompt = prompt->ids,
                    .prompt_count = reply_start, .tools = request->tools, .stops = request->stops,
                    .stop_count = request->stop_count, .is_plain = !request->is_chat),
        error);
    if (!self->reply)
        return error->status;
    for (size_t i = reply_start; i < prompt->count; i++)
        TRY(assay_reply_add(self->reply, prompt->ids[i], error));
    if (!request->settings.logprobs)
        return ASSAY_OK;
    self->speller = assay_decoder_new(model->tokenizer, true);
    return self->speller ? ASSAY_OK : FAIL_NO_MEMORY(error);
}

void choice_close(answer_choice *self) {
    assay_reply_free(self->reply);
    assay_decoder_free(self->speller);
    text *texts[] = {&self->content,     &self->reasoning,    &self->arguments,
                     &self->calls,       &self->token_ids,    &self->logprobs,
                     &self->token_names, &self->top_logprobs, &self->offsets};
    for (int i = 0; i < COUNT_OF(texts); i++)
        text_free(texts[i]);
}

static bool is_stop_token(const api_request *request, int32_t token) {
    for (size_t i = 0; i < request->stop_token_count; i++)
        if (request->stop_tokens[i] == token)
            return true;
    return false;
}

static assay_status add_token(answer_choice *self, const drawn *next, assay_error *error) {
    self->token_count++;
    if (self->request->returns_token_ids) {
        json_text_separate(&self->token_ids);
        text_add(&self->token_ids, "%" PRId32, next->token);
    }
    if (self->request->settings.logprobs)
        choice_add_logprobs(self, next);
    return self->reply ? assay_reply_add(self->reply, next->token, error) : ASSAY_OK;
}

assay_status choice_add(answer_choice *self, const drawn *next, assay_error *error) {
    self->cached_tokens = next->cached_tokens;
    bool stops = is_stop_token(self->request, next->token);
    if (next->token >= 0 && !stops)
        TRY(add_token(self, next, error));
    if (!stops && !next->finish)
        return ASSAY_OK;
    bool is_whole = stops || next->finish == ASSAY_FINISH_END;
    if (self->reply)
        TRY(assay_reply_finish(self->reply, is_whole, error));
    end(self, is_whole);
    return ASSAY_OK;
}

// ---- JSON ----

bool choice_has_news(const answer_choice *self) {
    return self->content.length || self->reasoning.length || self->calls.length ||
           self->arguments.length || self->token_ids.length || self->logprobs.length;
}

static void write_string(text *out, const char *key, text *string) {
    text_add(out, "\"%s\":", key);
    json_text_add_bytes(out, text_string(string), string->length);
    out->failed |= string->failed;
    string->length = 0;
}

// Empty content is null beside calls, and otherwise "". Clients join a stream's deltas, so while a
// call may yet come there is neither, and the last delta makes up for that.
static bool write_content(answer_choice *self, bool ends, const char *comma, text *out) {
    bool may_call = ends ? self->call_count > 0 : self->request->tools != NULL;
    if (self->content.length > 0 || (!self->has_content && !may_call)) {
        text_add(out, "%s", comma);
        write_string(out, "content", &self->content);
        return self->has_content = true;
    }
    if (!self->has_begun)
        text_add(out, "%s\"content\":null", comma);
    return !self->has_begun;
}

static void write_message(answer_choice *self, bool ends, text *out) {
    bool is_streamed = self->request->is_streamed;
    text_add(out, "\"%s\":{", is_streamed ? "delta" : "message");
    const char *comma = "";
    if (!self->has_begun) {
        text_add(out, "\"role\":\"assistant\",\"refusal\":null");
        comma = ",";
    }
    if (write_content(self, ends, comma, out))
        comma = ",";
    if (self->reasoning.length > 0) {
        text_add(out, "%s", comma);
        write_string(out, "reasoning_content", &self->reasoning);
        comma = ",";
    }
    close_call(self);
    if (self->calls.length > 0) {
        text_add(out, "%s\"tool_calls\":[", comma);
        json_text_move(out, &self->calls);
        text_add(out, "]");
    }
    text_add(out, "}");
    out->failed |= self->content.failed || self->reasoning.failed || self->calls.failed;
}

void choice_write(answer_choice *self, bool ends, text *out) {
    text_add(out, "{\"index\":%d,", self->index);
    if (self->request->is_chat)
        write_message(self, ends, out);
    else
        write_string(out, "text", &self->content);
    if (self->request->returns_token_ids) {
        text_add(out, ",\"token_ids\":[");
        json_text_move(out, &self->token_ids);
        text_add(out, "]");
    }
    text_add(out, ",\"logprobs\":");
    choice_write_logprobs(self, out);
    if (ends)
        text_add(out, ",\"finish_reason\":\"%s\"}", self->finish_reason);
    else
        text_add(out, ",\"finish_reason\":null}");
    self->has_begun = true;
}
