#include "transcript.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/spelling.h"
#include "files/json_parse.h"
#include "model/text/tokenizer.h"
#include "model/text/unicode.h"
#include "models.h"

static assay_status parse(const char *name, const char *source, json_type wanted, json_t **result,
                          assay_error *error) {
    TRY(json_parse(name, source, strlen(source), JSON_PARSER_MAX_DEPTH, result, error));
    return json_typeof(*result) == wanted ? ASSAY_OK
                                          : REFUSE(error, "%s must be a JSON %s", name,
                                                   wanted == JSON_ARRAY ? "array" : "object");
}

static assay_status insert(transcript *self, size_t index, const char *role, span content,
                           assay_error *error) {
    text repaired = {0};
    utf8_add_repaired(&repaired, content);
    json_t *message = repaired.failed ? NULL
                                      : json_pack("{ss ss%}", "role", role, "content",
                                                  text_string(&repaired), repaired.length);
    text_free(&repaired);
    return json_array_insert_new(self->messages, index, message) == 0 ? ASSAY_OK
                                                                      : FAIL_NO_MEMORY(error);
}

static const char *role_at(const transcript *self, size_t index) {
    return json_string_value(json_object_get(json_array_get(self->messages, index), "role"));
}

static bool has_role(const transcript *self, size_t index, const char *role) {
    const char *its = role_at(self, index);
    return its && strcmp(its, role) == 0;
}

assay_status transcript_open(const options *options, transcript *self, assay_error *error) {
    text earlier = {0};
    assay_status status =
        options->messages ? run_read_file(options->messages, &earlier, error) : ASSAY_OK;
    if (status == ASSAY_OK)
        status = parse(options->messages ? options->messages : "",
                       earlier.data ? earlier.data : "[]", JSON_ARRAY, &self->messages, error);
    text_free(&earlier);
    TRY(status);
    TRY(parse("--variables", options->variables ? options->variables : "{}", JSON_OBJECT,
              &self->variables, error));
    if (options->tools)
        TRY(run_read_file(options->tools, &self->tools, error));
    if (options->system && has_role(self, 0, "system"))
        json_array_remove(self->messages, 0);
    return options->system ? insert(self, 0, "system", span_of(options->system), error) : ASSAY_OK;
}

void transcript_free(transcript *self) {
    json_decref(self->messages);
    json_decref(self->variables);
    text_free(&self->tools);
}

assay_status transcript_add(transcript *self, const char *role, const text *content,
                            assay_error *error) {
    return insert(self, json_array_size(self->messages), role, span_of_text(content), error);
}

void transcript_drop_last(transcript *self) {
    json_array_remove(self->messages, json_array_size(self->messages) - 1);
}

void transcript_clear(transcript *self) {
    while (json_array_size(self->messages) > (has_role(self, 0, "system") ? 1 : 0))
        transcript_drop_last(self);
}

const char *transcript_last_role(const transcript *self) {
    return role_at(self, json_array_size(self->messages) - 1);
}

bool transcript_awaits_answer(const transcript *self) {
    size_t last = json_array_size(self->messages) - 1;
    return has_role(self, last, "user") || has_role(self, last, "tool");
}

assay_status transcript_encode(const transcript *self, const assay_tokenizer *tokenizer,
                               assay_tokens *tokens, assay_error *error) {
    char *messages = json_dumps(self->messages, JSON_COMPACT);
    char *variables = json_dumps(self->variables, JSON_COMPACT);
    const assay_chat *chat =
        ASSAY_CHAT(.messages = messages, .tools = self->tools.data, .variables = variables);
    assay_status status = messages && variables
                              ? assay_tokenizer_encode_messages(tokenizer, chat, tokens, error)
                              : FAIL_NO_MEMORY(error);
    free(messages);
    free(variables);
    return status;
}

static bool render_alike(const assay_tokenizer *tokenizer, const assay_chat *first,
                         const assay_chat *second) {
    char *prompts[] = {assay_tokenizer_render_messages(tokenizer, first, NULL, NULL),
                       assay_tokenizer_render_messages(tokenizer, second, NULL, NULL)};
    bool is_same = prompts[0] && prompts[1] && strcmp(prompts[0], prompts[1]) == 0;
    free(prompts[0]);
    free(prompts[1]);
    return is_same;
}

void transcript_warn_of_unused_tools(const transcript *self, const assay_tokenizer *tokenizer) {
    json_t *tools;
    parse("--tools", text_string(&self->tools), JSON_ARRAY, &tools, NULL);
    char *messages = json_dumps(self->messages, JSON_COMPACT);
    char *variables = json_dumps(self->variables, JSON_COMPACT);
    if (json_array_size(tools) > 0 &&
        render_alike(
            tokenizer, ASSAY_CHAT(.messages = messages, .variables = variables),
            ASSAY_CHAT(.messages = messages, .tools = self->tools.data, .variables = variables)))
        fprintf(stderr, "assay: warning: the model's chat template leaves out the tools, so the "
                        "model does not see them\n");
    json_decref(tools);
    free(messages);
    free(variables);
}

// Most templates know the first name, and DeepSeek's and Granite's the second.
static bool set_switches(json_t *variables, bool thinks) {
    return json_object_set_new(variables, "enable_thinking", json_boolean(thinks)) == 0 &&
           json_object_set_new(variables, "thinking", json_boolean(thinks)) == 0;
}

// A template may name a switch that changes nothing, or refuse the conversation that tries it.
static bool has_no_switch(const assay_tokenizer *tokenizer) {
    if (!span_contains(span_of_text(&tokenizer->chat.source), "thinking") &&
        !span_contains(span_of_text(&tokenizer->chat.tool_source), "thinking"))
        return true;
    const char *variables[] = {"{\"enable_thinking\": true, \"thinking\": true}",
                               "{\"enable_thinking\": false, \"thinking\": false}"};
    const char *messages = "[{\"role\": \"user\", \"content\": \"Hi\"}]";
    return render_alike(tokenizer, ASSAY_CHAT(.messages = messages, .variables = variables[0]),
                        ASSAY_CHAT(.messages = messages, .variables = variables[1]));
}

assay_status transcript_set_thinking(transcript *self, const assay_tokenizer *tokenizer,
                                     bool thinks, assay_error *error) {
    if (has_no_switch(tokenizer))
        fprintf(stderr, "assay: warning: the model's chat template has no switch for thinking\n");
    return set_switches(self->variables, thinks) ? ASSAY_OK : FAIL_NO_MEMORY(error);
}

assay_status transcript_read_think(transcript *self, const options *options,
                                   const assay_tokenizer *tokenizer, assay_error *error) {
    bool thinks;
    if (!options->think)
        return ASSAY_OK;
    if (!truth_find(options->think, &thinks))
        return REFUSE(error, "--think takes no value but true or false");
    return transcript_set_thinking(self, tokenizer, thinks, error);
}
