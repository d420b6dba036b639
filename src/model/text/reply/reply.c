// A reply's tokens become text, and that becomes parts.
#include <assay/reply.h>
#include <stdlib.h>

#include "model/text/channels.h"
#include "model/text/reply/reader.h"
#include "model/text/tokenizer.h"

struct assay_reply {
    const assay_tokenizer *tokenizer; // which the decoder keeps alive
    assay_decoder *decoder;
    json_t *tools; // NULL if there are none
    bool is_plain;
    parts out;
    reply_reader reader;

    // With channels, in place of the reader.
    channel_filter channels;
    assay_part_kind kind; // of the message that is open
    bool is_empty;        // that message
    bool has_any[ASSAY_PART_STOP];

    text stop_texts; // each ends with a zero byte
    const char *stop_starts[];
};

static assay_status check_options(const assay_tokenizer *tokenizer,
                                  const assay_reply_options *options, assay_error *error) {
    if (!tokenizer || !options)
        return REFUSE(error, "the tokenizer or the reply's options are NULL");
    TRY(CHECK_STRUCT_SIZE(assay_reply_options, options->size, error));
    if (!options->visit)
        return REFUSE(error, "the reply's visitor is NULL");
    if (!options->prompt && options->prompt_count > 0)
        return REFUSE(error, "the prompt is NULL");
    for (size_t i = 0; i < options->stop_count; i++) {
        if (!options->stops || !options->stops[i] || !*options->stops[i])
            return REFUSE(error, "stop string %zu is empty", i);
        if (!utf8_is_valid(span_of(options->stops[i])))
            return REFUSE(error, "stop string %zu is not UTF-8", i);
    }
    return ASSAY_OK;
}

static bool copy_stops(assay_reply *self, const assay_reply_options *options) {
    for (size_t i = 0; i < options->stop_count; i++)
        text_add_bytes(&self->stop_texts, options->stops[i], strlen(options->stops[i]) + 1);
    if (self->stop_texts.failed)
        return false;
    const char *next = text_string(&self->stop_texts);
    for (size_t i = 0; i < options->stop_count; i++) {
        self->stop_starts[i] = next;
        next += strlen(next) + 1;
    }
    self->out.stops = (stop_filter){.stops = self->stop_starts, .count = options->stop_count};
    return true;
}

static bool follow_prompt(assay_reply *self, const int32_t *prompt, size_t count) {
    enum { MOST_TOKENS_READ = 32 }; // enough for a bracket and a line's end, a byte each
    text end = {0};
    for (size_t i = count > MOST_TOKENS_READ ? count - MOST_TOKENS_READ : 0; i < count; i++) {
        span spelling;
        spelling.data = assay_decoder_spell(self->decoder, prompt[i], &spelling.length);
        text_add_span(&end, spelling);
    }
    reader_follow(&self->reader, span_of_text(&end));
    bool is_read = !end.failed;
    text_free(&end);
    return is_read;
}

static assay_status set_up(assay_reply *self, const assay_tokenizer *tokenizer,
                           const assay_reply_options *options, assay_error *error) {
    if (options->tools)
        TRY(chat_parse("tools", options->tools, JSON_ARRAY, &self->tools, error));
    const char *format = tokenizer->info.chat_format;
    self->tokenizer = tokenizer;
    self->decoder = assay_decoder_new(tokenizer, options->is_plain);
    self->is_plain = options->is_plain;
    self->out = (parts){.visit = options->visit, .user = options->user};
    self->reader = (reply_reader){.out = &self->out,
                                  .tools = json_array_size(self->tools) > 0 ? self->tools : NULL,
                                  .has_bare_calls = format && strcmp(format, "llama3") == 0};
    self->channels = channel_filter_for(options->is_plain ? NULL : tokenizer);
    return self->decoder && copy_stops(self, options) &&
                   follow_prompt(self, options->prompt, options->prompt_count)
               ? ASSAY_OK
               : FAIL_NO_MEMORY(error);
}

assay_reply *assay_reply_new(const assay_tokenizer *tokenizer, const assay_reply_options *options,
                             assay_error *error) {
    if (check_options(tokenizer, options, error) != ASSAY_OK)
        return NULL;
    assay_reply *self = calloc(1, sizeof *self + options->stop_count * sizeof *self->stop_starts);
    if ((self ? set_up(self, tokenizer, options, error) : FAIL_NO_MEMORY(error)) == ASSAY_OK)
        return self;
    assay_reply_free(self);
    return NULL;
}

void assay_reply_free(assay_reply *reply) {
    if (!reply)
        return;
    assay_decoder_free(reply->decoder);
    json_decref(reply->tools);
    parts_free(&reply->out);
    reader_free(&reply->reader);
    text_free(&reply->stop_texts);
    free(reply);
}

// ---- Channels ----

static void close_message(assay_reply *self) {
    if (self->kind == ASSAY_PART_ARGUMENTS && self->is_empty)
        parts_add_json(&self->out, "{}");
    self->is_empty = false;
}

// A message to one of gpt-oss's own tools, which nobody offered, is text of its channel.
static void open_message(assay_reply *self) {
    span name = channel_recipient(&self->channels);
    const json_t *tools = self->reader.tools;
    bool is_call = tools && name.length > 0 &&
                   (tools_find(tools, name) || strstr(self->channels.header, "to=functions."));
    if (is_call)
        parts_begin_call(&self->out, name);
    self->kind = is_call                               ? ASSAY_PART_ARGUMENTS
                 : channel_is_thought(&self->channels) ? ASSAY_PART_REASONING
                                                       : ASSAY_PART_ANSWER;
    self->is_empty = true;
}

static void add_to_message(assay_reply *self, span piece) {
    if (piece.length == 0)
        return;
    if (self->is_empty && self->has_any[self->kind] && self->kind != ASSAY_PART_ARGUMENTS)
        parts_add(&self->out, self->kind, span_of("\n\n"));
    parts_add(&self->out, self->kind, piece);
    self->is_empty = false;
    self->has_any[self->kind] = true;
}

static void add_to_channels(assay_reply *self, int32_t token, span piece) {
    channel_role role = channel_filter_read(&self->channels, token, piece);
    if (role == CHANNEL_BODY)
        add_to_message(self, piece);
    else
        close_message(self);
    if (role == CHANNEL_HEADER_END)
        open_message(self);
}

// ---- Tokens ----

// A bracket counts whether or not the model's files make it a control token.
static void add_to_reader(assay_reply *self, int32_t token, span piece) {
    const vocabulary *tokens = &self->tokenizer->model.vocabulary;
    reader_add(&self->reader, piece);
    if (token >= 0 && token < tokens->count && tokens->tokens[token].kind == TOKEN_CONTROL &&
        reader_knows_bracket(vocabulary_spelling(tokens, token)))
        reader_add(&self->reader, vocabulary_spelling(tokens, token));
}

assay_status assay_reply_add(assay_reply *reply, int32_t token, assay_error *error) {
    if (!reply)
        return REFUSE(error, "the reply is NULL");
    span piece = span_of("");
    if (reply->is_plain || !assay_tokenizer_is_end(reply->tokenizer, token)) // Gemma's has text
        piece.data = assay_decoder_add(reply->decoder, token, &piece.length);
    if (reply->is_plain)
        parts_add(&reply->out, ASSAY_PART_ANSWER, piece);
    else if (reply->channels.tokens)
        add_to_channels(reply, token, piece);
    else
        add_to_reader(reply, token, piece);
    parts_flush(&reply->out);
    return reply->out.has_failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}

assay_status assay_reply_finish(assay_reply *reply, bool is_whole, assay_error *error) {
    if (!reply)
        return REFUSE(error, "the reply is NULL");
    span rest;
    rest.data = assay_decoder_finish(reply->decoder, &rest.length);
    if (reply->is_plain) {
        parts_add(&reply->out, ASSAY_PART_ANSWER, rest);
    } else if (reply->channels.tokens) {
        add_to_channels(reply, NO_TOKEN, rest);
        if (is_whole)
            close_message(reply);
    } else {
        reader_add(&reply->reader, rest);
        reader_finish(&reply->reader, is_whole);
    }
    parts_finish(&reply->out);
    return reply->out.has_failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}
