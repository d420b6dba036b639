// From a caller's conversation to the template's variables, and to its text.
#include "files/json_parse.h"
#include "model/text/channels.h"
#include "model/text/tokenizer.h"

// Takes `value`, which is NULL if it could not be made.
static assay_status set(json_t *object, const char *key, json_t *value, assay_error *error) {
    return json_object_set_new(object, key, value) == 0 ? ASSAY_OK : FAIL_NO_MEMORY(error);
}

static assay_status set_default(json_t *object, const char *key, json_t *value,
                                assay_error *error) {
    return json_object_get(object, key) ? ASSAY_OK : set(object, key, value, error);
}

assay_status chat_parse(const char *name, const char *source, json_type wanted, json_t **result,
                        assay_error *error) {
    words subject = {""};
    string_append(subject.string, sizeof subject.string, "the text of the %s", name);
    json_t *value;
    TRY(json_parse(subject.string, source, strlen(source), JSON_PARSER_MAX_DEPTH, &value, error));
    if (json_typeof(value) == wanted) {
        *result = value;
        return ASSAY_OK;
    }
    json_decref(value);
    return REFUSE(error, "the %s must be a JSON %s", name,
                  wanted == JSON_ARRAY ? "array" : "object");
}

static assay_status parse_into(json_t *variables, const char *name, const char *source,
                               assay_error *error) {
    if (json_object_get(variables, name))
        return REFUSE(error, "the %s cannot be among the variables", name);
    if (!source)
        return ASSAY_OK;
    json_t *value;
    TRY(chat_parse(name, source, JSON_ARRAY, &value, error));
    return set(variables, name, value, error);
}

// As transformers does: a key that is null is left out, and the assistant's reasoning, which has
// three names, gets the two that templates read.
static assay_status tidy_message(json_t *message, assay_error *error) {
    for (void *at = json_object_iter(message), *next; at; at = next) {
        next = json_object_iter_next(message, at);
        if (json_is_null(json_object_iter_value(at)))
            json_object_del(message, json_object_iter_key(at));
    }
    json_t *reasoning = json_object_get(message, "reasoning_content");
    reasoning = reasoning ? reasoning : json_object_get(message, "thinking");
    reasoning = reasoning ? reasoning : json_object_get(message, "reasoning");
    if (reasoning && !json_object_get(message, "thinking"))
        TRY(set(message, "thinking", json_incref(reasoning), error));
    return reasoning ? set(message, "reasoning_content", json_incref(reasoning), error) : ASSAY_OK;
}

assay_status chat_read_request(const assay_chat *chat, json_t **variables, assay_error *error) {
    if (!chat)
        return REFUSE(error, "the conversation is NULL");
    TRY(CHECK_STRUCT_SIZE(assay_chat, chat->size, error));
    TRY(chat_parse("variables", chat->variables ? chat->variables : "{}", JSON_OBJECT, variables,
                   error));
    TRY(parse_into(*variables, "messages", chat->messages, error));
    TRY(parse_into(*variables, "tools", chat->tools, error));
    const json_t *messages = json_object_get(*variables, "messages");
    for (size_t i = 0; i < json_array_size(messages); i++) {
        if (!json_is_string(json_object_get(json_array_get(messages, i), "role")))
            return REFUSE(error, "message %zu must be an object with a \"role\"", i);
        TRY(tidy_message(json_array_get(messages, i), error));
    }
    return json_array_size(messages) ? ASSAY_OK : REFUSE(error, "there are no messages");
}

static assay_status add_turn(json_t *messages, const assay_turn *turn, assay_error *error) {
    static const char *const roles[] = {[ASSAY_ROLE_USER] = "user",
                                        [ASSAY_ROLE_ASSISTANT] = "assistant",
                                        [ASSAY_ROLE_SYSTEM] = "system"};
    json_t *message = json_object();
    if (json_array_append_new(messages, message) != 0)
        return FAIL_NO_MEMORY(error);
    TRY(set(message, "role", json_string(roles[turn->role]), error));
    text content = {0};
    utf8_add_repaired(&content, turn->bytes ? (span){turn->text, turn->bytes} : span_of(""));
    json_t *string = content.failed ? NULL : json_stringn(text_string(&content), content.length);
    text_free(&content);
    return set(message, "content", string, error);
}

assay_status chat_read_turns(const assay_turn *turns, size_t count, json_t **variables,
                             assay_error *error) {
    if (!turns || count == 0 || turns[count - 1].role != ASSAY_ROLE_USER)
        return REFUSE(error, "a conversation must end with the user's turn");
    *variables = json_object();
    TRY(set(*variables, "messages", json_array(), error));
    for (size_t i = 0; i < count; i++) {
        assay_role role = turns[i].role;
        if (!turns[i].text && turns[i].bytes > 0)
            return REFUSE(error, "the text of turn %zu is NULL", i);
        if (role != ASSAY_ROLE_USER && role != ASSAY_ROLE_ASSISTANT &&
            (role != ASSAY_ROLE_SYSTEM || i > 0))
            return REFUSE(error, "turn %zu must be the user's or the assistant's", i);
        TRY(add_turn(json_object_get(*variables, "messages"), &turns[i], error));
    }
    return ASSAY_OK;
}

assay_status chat_render(const chat_setup *self, json_t *variables, jinja_output *output,
                         assay_error *error) {
    // Phi's and Zephyr's templates spell their markers from these.
    static const char *const roles[] = {"system",   "developer", "user",        "assistant", "tool",
                                        "function", "ipython",   "observation", NULL};
    bool takes_tool_source = json_object_get(variables, "tools") && self->tool_source.length > 0;
    span source = takes_tool_source ? span_of_text(&self->tool_source)
                  : self->built_in  ? span_of(self->built_in)
                                    : span_of_text(&self->source);
    if (!chat_is_template(source))
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "the model has no chat template");
    if (json_array_size(json_object_get(variables, "tools")) > 0 && self->built_in)
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED,
                    "the model has no chat template, so nothing says how it takes tools");
    const json_t *messages = json_object_get(variables, "messages");
    for (size_t i = 0; self->has_channels && i < json_array_size(messages); i++)
        TRY(channels_separate_thought(json_array_get(messages, i), error));
    TRY(set_default(variables, "tools", json_null(), error));
    TRY(set_default(variables, "documents", json_null(), error));
    TRY(set_default(variables, "add_generation_prompt", json_true(), error));
    const jinja_input input = {.source = source,
                               .own = self->token_names,
                               .given = variables,
                               .own_key = "role",
                               .own_words = roles};
    return error_context(error, jinja_render(&input, output, error), "the chat template");
}

char *assay_tokenizer_render_messages(const assay_tokenizer *tokenizer, const assay_chat *chat,
                                      size_t *bytes, assay_error *error) {
    json_t *variables = NULL;
    jinja_output output = {0};
    assay_status status = tokenizer ? chat_read_request(chat, &variables, error)
                                    : REFUSE(error, "the tokenizer is NULL");
    if (status == ASSAY_OK)
        status = chat_render(&tokenizer->chat, variables, &output, error);
    json_decref(variables);
    char *result = NULL;
    if (status == ASSAY_OK) {
        if (bytes)
            *bytes = output.text.length;
        result = output.text.data;
        output.text = (text){0};
    }
    jinja_output_free(&output);
    return result;
}
