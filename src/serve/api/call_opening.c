// A call that `tool_choice` demands is begun in the prompt, so the model can only go on with it.
// How one begins is learned from the template: a question is rendered, and then the same with a
// call.
#include <stdlib.h>
#include <string.h>

#include "serve/api/request.h"

#define NAME "name_of_the_sample_tool"
#define QUESTION "{\"role\": \"user\", \"content\": \"Hi\"}"
#define CALL                                                                                       \
    "{\"role\": \"assistant\", \"content\": \"\", \"tool_calls\": [{\"id\": \"123456789\", "       \
    "\"type\": \"function\", \"function\": {\"name\": \"" NAME "\", \"arguments\": {}}}]}"

// How much they share, less any part of a control token.
static size_t shared_bytes(const char *first, const char *second) {
    size_t length = 0, tag_start = SIZE_MAX;
    for (; first[length] && first[length] == second[length]; length++)
        tag_start = first[length] == '<' ? length : first[length] == '>' ? SIZE_MAX : tag_start;
    return first[length] && tag_start < length ? tag_start : length;
}

// What follows a name shows that it has ended. It stops short of a space, which belongs to the next
// token, and of the arguments.
static size_t closing_bytes(const char *after_name) {
    return *after_name ? 1 + strcspn(after_name + 1, " \n{}") : 0;
}

static assay_status find_opening(const char *asked, const char *answered, const char *name,
                                 text *opening, api_fault *fault) {
    const char *start = asked && answered ? answered + shared_bytes(asked, answered) : "";
    const char *place = strstr(start, NAME);
    if (!place)
        return REFUSE_FEATURE(fault, "tool_choice",
                              "must be \"auto\" or \"none\": the model's chat template does not "
                              "show how a call begins");
    text_add_bytes(opening, start, (size_t)(place - start));
    const char *after = place + strlen(NAME);
    if (name)
        text_add(opening, "%s%.*s", name, (int)closing_bytes(after), after);
    return opening->failed ? FAIL_NO_MEMORY(&fault->error) : ASSAY_OK;
}

// An opening may spell control tokens, so no text of the client's may reach it.
static char *dump_switches(json_t *variables) {
    json_t *switches = json_object();
    bool is_whole = switches != NULL;
    for (void *at = json_object_iter(variables); at; at = json_object_iter_next(variables, at))
        if (json_is_boolean(json_object_iter_value(at)))
            is_whole &= json_object_set(switches, json_object_iter_key(at),
                                        json_object_iter_value(at)) == 0;
    char *result = is_whole ? json_dumps(switches, JSON_COMPACT) : NULL;
    json_decref(switches);
    return result;
}

assay_status request_open_call(const served_model *model, json_t *variables, const char *name,
                               api_request *self, api_fault *fault) {
    char *switches = dump_switches(variables);
    if (!switches)
        return FAIL_NO_MEMORY(&fault->error);
    assay_chat chat = *ASSAY_CHAT(.messages = "[" QUESTION "]", .variables = switches);
    char *asked = assay_tokenizer_render_messages(model->tokenizer, &chat, NULL, NULL);
    chat.messages = "[" QUESTION ", " CALL "]";
    char *answered = assay_tokenizer_render_messages(model->tokenizer, &chat, NULL, NULL);
    text opening = {0};
    assay_status status = find_opening(asked, answered, name, &opening, fault);
    assay_tokens *prompt = &self->prompts[0];
    size_t count = prompt->count;
    if (status == ASSAY_OK)
        status = assay_tokenizer_encode(model->tokenizer, text_string(&opening), opening.length,
                                        ASSAY_ENCODE_CONTROL, prompt, &fault->error);
    self->opening_tokens = prompt->count - count;
    text_free(&opening);
    free(switches);
    free(asked);
    free(answered);
    return status;
}
