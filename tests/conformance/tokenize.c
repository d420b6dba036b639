// Puts a tokenizer at the service of the Python tests: `tokenize PATH` reads an array of requests
// as JSON, and writes an array of answers.
//
//   {"text": "...", "flags": 0}      the ids
//   {"turns": [[0, "..."], ...]}     the ids of a conversation
//   {"messages": "[...]", ...}       {"text": ...} and "ids", or {"error": ...}; it may also have
//                                    "tools", "variables" and a "template" of its own
//   {"ids": [1, 2]}                  the text
//   {"reply": [1], "prompt": [2], "tools": "[...]"}     its parts, as [[kind, text], ...]
//   {}                               the tokens that end a text
#include <assay/reply.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "base/text.h"

static json_t *encode(const assay_tokenizer *tokenizer, const json_t *request) {
    const json_t *string = json_object_get(request, "text");
    unsigned flags = (unsigned)json_integer_value(json_object_get(request, "flags"));
    assay_turn turns[32];
    size_t count = 0;
    for (json_t *turn; (turn = json_array_get(json_object_get(request, "turns"), count));) {
        assay_turn *next = &turns[count];
        if (++count > COUNT_OF(turns) ||
            json_unpack(turn, "[is%]", &next->role, &next->text, &next->bytes) != 0)
            return json_string("the turns are too many, or not pairs of a role and a text");
    }
    assay_tokens tokens = {0};
    assay_error error;
    assay_status status =
        string ? assay_tokenizer_encode(tokenizer, json_string_value(string),
                                        json_string_length(string), flags, &tokens, &error)
               : assay_tokenizer_encode_chat(tokenizer, turns, count, &tokens, &error);
    json_t *answer = status == ASSAY_OK ? json_array() : json_string(error.message);
    for (size_t i = 0; i < tokens.count; i++)
        json_array_append_new(answer, json_integer(tokens.ids[i]));
    assay_tokens_free(&tokens);
    return answer;
}

static json_t *apply_template(const char *path, const json_t *request) {
    const assay_chat *chat =
        ASSAY_CHAT(.messages = json_string_value(json_object_get(request, "messages")),
                   .tools = json_string_value(json_object_get(request, "tools")),
                   .variables = json_string_value(json_object_get(request, "variables")));
    assay_error error;
    assay_tokenizer *tokenizer = assay_tokenizer_open_with_template(
        path, json_string_value(json_object_get(request, "template")), &error);
    size_t bytes = 0;
    char *rendered =
        tokenizer ? assay_tokenizer_render_messages(tokenizer, chat, &bytes, &error) : NULL;
    assay_tokens tokens = {0};
    json_t *answer =
        rendered && assay_tokenizer_encode_messages(tokenizer, chat, &tokens, &error) == ASSAY_OK
            ? json_pack("{ss% s[]}", "text", rendered, bytes, "ids")
            : json_pack("{so}", "error", json_string_nocheck(error.message));
    for (size_t i = 0; i < tokens.count; i++)
        json_array_append_new(json_object_get(answer, "ids"), json_integer(tokens.ids[i]));
    assay_tokens_free(&tokens);
    free(rendered);
    assay_tokenizer_close(tokenizer);
    return answer;
}

static json_t *decode(const assay_tokenizer *tokenizer, const json_t *ids) {
    assay_decoder *decoder = assay_decoder_new(tokenizer, false);
    text all = {0};
    for (size_t i = 0, bytes; decoder && i <= json_array_size(ids); i++) {
        const json_t *id = json_array_get(ids, i);
        const char *part = id ? assay_decoder_add(decoder, (int32_t)json_integer_value(id), &bytes)
                              : assay_decoder_finish(decoder, &bytes);
        text_add_bytes(&all, part, bytes);
    }
    json_t *answer = json_stringn(text_string(&all), all.length);
    text_free(&all);
    assay_decoder_free(decoder);
    return answer ? answer : json_null();
}

static void list_part(assay_part_kind kind, const char *part, size_t bytes, void *parts) {
    json_array_append_new(parts, json_pack("[is%]", kind, part, bytes));
}

static json_t *read_reply(const assay_tokenizer *tokenizer, const json_t *request) {
    const json_t *asked = json_object_get(request, "prompt"),
                 *ids = json_object_get(request, "reply");
    int32_t *prompt = calloc(json_array_size(asked) + 1, sizeof *prompt);
    for (size_t i = 0; prompt && i < json_array_size(asked); i++)
        prompt[i] = (int32_t)json_integer_value(json_array_get(asked, i));
    json_t *parts = json_array();
    assay_reply *reply =
        assay_reply_new(tokenizer,
                        ASSAY_REPLY(.visit = list_part, .user = parts, .prompt = prompt,
                                    .prompt_count = json_array_size(asked),
                                    .tools = json_string_value(json_object_get(request, "tools"))),
                        NULL);
    for (size_t i = 0; i < json_array_size(ids); i++)
        assay_reply_add(reply, (int32_t)json_integer_value(json_array_get(ids, i)), NULL);
    assay_reply_finish(reply, true, NULL);
    assay_reply_free(reply);
    free(prompt);
    return parts;
}

static json_t *list_ends(const assay_tokenizer *tokenizer) {
    json_t *answer = json_array();
    for (int32_t id = 0; id < assay_tokenizer_describe(tokenizer)->token_count; id++)
        if (assay_tokenizer_is_end(tokenizer, id))
            json_array_append_new(answer, json_integer(id));
    return answer;
}

int main(int argc, char **argv) {
    assay_error error = {.message = "usage: tokenize PATH"};
    assay_tokenizer *tokenizer = argc == 2 ? assay_tokenizer_open(argv[1], &error) : NULL;
    if (!tokenizer) {
        fprintf(stderr, "%s\n", error.message);
        return 2;
    }
    json_t *requests = json_loadf(stdin, JSON_ALLOW_NUL, NULL), *answers = json_array();
    for (size_t i = 0; i < json_array_size(requests); i++) {
        const json_t *request = json_array_get(requests, i), *ids = json_object_get(request, "ids");
        json_array_append_new(
            answers, ids                                    ? decode(tokenizer, ids)
                     : json_object_get(request, "reply")    ? read_reply(tokenizer, request)
                     : json_object_get(request, "messages") ? apply_template(argv[1], request)
                     : json_object_size(request)            ? encode(tokenizer, request)
                                                            : list_ends(tokenizer));
    }
    bool done = requests && json_dumpf(answers, stdout, JSON_COMPACT) == 0;
    json_decref(requests);
    json_decref(answers);
    assay_tokenizer_close(tokenizer);
    return done ? 0 : 2;
}
