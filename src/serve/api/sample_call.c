// How a model writes a call of a tool is learned from its template: a question is rendered, and
// then the same with a call after it.
#include <assay/reply.h>
#include <stdlib.h>
#include <string.h>

#include "serve/api/request.h"

#define QUESTION "{\"role\": \"user\", \"content\": \"Hi\"}"
#define CALL                                                                                       \
    "{\"role\": \"assistant\", \"content\": \"\", \"tool_calls\": [{\"id\": \"123456789\", "       \
    "\"type\": \"function\", \"function\": {\"name\": \"" SAMPLE_NAME "\", \"arguments\": {}}}]}"

// How much they share, less any part of a control token.
static size_t shared_bytes(const char *first, const char *second) {
    size_t length = 0, tag_start = SIZE_MAX;
    for (; first[length] && first[length] == second[length]; length++)
        tag_start = first[length] == '<' ? length : first[length] == '>' ? SIZE_MAX : tag_start;
    return first[length] && tag_start < length ? tag_start : length;
}

typedef struct sample_call {
    char *asked, *rendering; // without the call, and with it
    const char *undone; // the end of `asked` that a call lacks, such as the opening of a thought
    const char *start;  // of what the model would have written
    const char *name;   // within that; NULL if the template does not show calls
} sample_call;

static sample_call render_sample(const assay_tokenizer *tokenizer, const char *tools,
                                 const char *variables) {
    assay_chat chat =
        *ASSAY_CHAT(.messages = "[" QUESTION "]", .tools = tools, .variables = variables);
    sample_call self = {.asked = assay_tokenizer_render_messages(tokenizer, &chat, NULL, NULL)};
    chat.messages = "[" QUESTION ", " CALL "]";
    self.rendering = assay_tokenizer_render_messages(tokenizer, &chat, NULL, NULL);
    if (self.asked && self.rendering) {
        size_t shared = shared_bytes(self.asked, self.rendering);
        self.undone = self.asked + shared;
        self.start = self.rendering + shared;
        self.name = strstr(self.start, SAMPLE_NAME);
    }
    return self;
}

static void sample_free(sample_call *self) {
    free(self->asked);
    free(self->rendering);
}

// ---- Whether calls can be read ----

static void look_for_call(assay_part_kind kind, const char *part, size_t bytes, void *is_found) {
    *(bool *)is_found |= kind == ASSAY_PART_CALL && bytes == strlen(SAMPLE_NAME) &&
                         memcmp(part, SAMPLE_NAME, bytes) == 0;
}

static bool is_read_back(const assay_tokenizer *tokenizer, const sample_call *sample) {
    assay_tokens prompt = {0}, written = {0};
    assay_tokenizer_encode(tokenizer, sample->rendering,
                           (size_t)(sample->start - sample->rendering), ASSAY_ENCODE_CONTROL,
                           &prompt, NULL);
    assay_tokenizer_encode(tokenizer, sample->start, strlen(sample->start), ASSAY_ENCODE_CONTROL,
                           &written, NULL);
    bool is_found = false;
    assay_reply *reply =
        assay_reply_new(tokenizer,
                        ASSAY_REPLY(.visit = look_for_call, .user = &is_found, .prompt = prompt.ids,
                                    .prompt_count = prompt.count, .tools = SAMPLE_TOOLS),
                        NULL);
    for (size_t i = 0; reply && i < written.count; i++)
        assay_reply_add(reply, written.ids[i], NULL);
    assay_reply_free(reply);
    assay_tokens_free(&prompt);
    assay_tokens_free(&written);
    return is_found;
}

call_format template_call_format(const assay_tokenizer *tokenizer, bool has_tools) {
    sample_call sample = render_sample(tokenizer, has_tools ? SAMPLE_TOOLS : NULL, NULL);
    call_format format = !sample.name                       ? CALLS_LEFT_OUT
                         : is_read_back(tokenizer, &sample) ? CALLS_KNOWN
                                                            : CALLS_FOREIGN;
    sample_free(&sample);
    return format;
}

// ---- A call that is demanded ----

// What follows a name shows that it has ended. It stops short of a space, which belongs to the next
// token, and of the arguments.
static size_t closing_bytes(const char *after_name) {
    return *after_name ? 1 + strcspn(after_name + 1, " \n{}") : 0;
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

static assay_status drop_ending(const assay_tokenizer *tokenizer, const char *ending,
                                assay_tokens *prompt, assay_error *error) {
    assay_tokens last = {0};
    assay_status status = assay_tokenizer_encode(tokenizer, ending, strlen(ending),
                                                 ASSAY_ENCODE_CONTROL, &last, error);
    if (status == ASSAY_OK && last.count > 0 && last.count <= prompt->count &&
        memcmp(prompt->ids + prompt->count - last.count, last.ids, last.count * sizeof *last.ids) ==
            0)
        prompt->count -= last.count;
    assay_tokens_free(&last);
    return status;
}

static assay_status add_opening(const served_model *model, const sample_call *sample,
                                const char *name, api_request *self, api_fault *fault) {
    if (!sample->name)
        return REFUSE_FEATURE(fault, "tool_choice",
                              "must be \"auto\" or \"none\": the model's chat template does not "
                              "show how a call begins");
    assay_tokens *prompt = &self->prompts[0];
    TRY(drop_ending(model->tokenizer, sample->undone, prompt, &fault->error));
    text opening = {0};
    text_add_bytes(&opening, sample->start, (size_t)(sample->name - sample->start));
    const char *after = sample->name + strlen(SAMPLE_NAME);
    if (name)
        text_add(&opening, "%s%.*s", name, (int)closing_bytes(after), after);
    size_t count = prompt->count;
    assay_status status =
        opening.failed
            ? FAIL_NO_MEMORY(&fault->error)
            : assay_tokenizer_encode(model->tokenizer, text_string(&opening), opening.length,
                                     ASSAY_ENCODE_CONTROL, prompt, &fault->error);
    self->opening_tokens = prompt->count - count;
    text_free(&opening);
    return status;
}

assay_status request_open_call(const served_model *model, json_t *variables, const char *name,
                               api_request *self, api_fault *fault) {
    char *switches = dump_switches(variables);
    if (!switches)
        return FAIL_NO_MEMORY(&fault->error);
    sample_call sample = render_sample(model->tokenizer, SAMPLE_TOOLS, switches);
    assay_status status = add_opening(model, &sample, name, self, fault);
    sample_free(&sample);
    free(switches);
    return status;
}
