// A chat's prompt: its messages, tools and variables, through the model's template.
#include <stdlib.h>
#include <string.h>

#include "serve/api/request.h"

// ---- What the template is given ----

static assay_status check_tool(const fields *tool, bool refuses_strict) {
    if (field_get(tool, "type") && !value_is_word(field_get(tool, "type"), "function"))
        return REFUSE_FEATURE(tool->fault, field_path(tool, "type").string,
                              "is not supported, except as \"function\"");
    fields function;
    json_t *name, *other;
    TRY(field_enter(tool, "function", &function));
    TRY(field_require(&function, "name", JSON_STRING, &name));
    size_t bytes = strspn(json_string_value(name),
                          "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.");
    if (bytes == 0 || bytes > MOST_TOOL_NAME_BYTES || bytes < json_string_length(name))
        return REFUSE_FIELD(tool->fault, field_path(&function, "name").string,
                            "must be 1 to %d letters, digits, '_', '-' and '.'",
                            MOST_TOOL_NAME_BYTES);
    TRY(field_find(&function, "description", JSON_STRING, &other));
    TRY(field_find(&function, "parameters", JSON_OBJECT, &other));
    bool is_strict = false;
    TRY(field_read_flag(&function, "strict", &is_strict));
    if (!is_strict || !refuses_strict)
        return ASSAY_OK;
    return REFUSE_FEATURE(tool->fault, field_path(&function, "strict").string,
                          "is not supported: nothing holds arguments to their schema. Make it "
                          "false (in OpenAI's Agents SDK, strict_mode=False), or start the server "
                          "with --ignore-field strict");
}

// To OpenAI, a description is optional.
static assay_status give_description(const fields *tool) {
    json_t *function = field_get(tool, "function");
    return json_is_string(json_object_get(function, "description")) ||
                   json_object_set_new(function, "description", json_string("")) == 0
               ? ASSAY_OK
               : FAIL_NO_MEMORY(&tool->fault->error);
}

static assay_status check_template_takes_tools(const served_model *model, api_fault *fault) {
    if (model->template.has_tools && model->template.calls != CALLS_FOREIGN)
        return ASSAY_OK;
    return REFUSE_FEATURE(fault, "tools", "is not supported: the model's chat template %s" WAY_OUT,
                          model->template.has_tools ? "writes calls in a format that is not read"
                                                    : "leaves them out",
                          "tools");
}

static assay_status read_tools(const served_model *model, const fields *body, api_request *self) {
    json_t *tools;
    TRY(field_find(body, "tools", JSON_ARRAY, &tools));
    TRY(field_read_flag(body, "parallel_tool_calls", &self->allows_many_calls));
    bool are_offered =
        json_array_size(tools) > 0 && !value_is_word(field_get(body, "tool_choice"), "none");
    if (are_offered)
        TRY(check_template_takes_tools(model, body->fault));
    for (size_t i = 0; i < json_array_size(tools); i++) {
        fields tool;
        TRY(field_enter_item(body, "tools", i, &tool));
        TRY(check_tool(&tool, are_offered && !served_model_ignores(model, "strict")));
        if (model->template.needs_descriptions)
            TRY(give_description(&tool));
    }
    if (!are_offered)
        return ASSAY_OK;
    self->tools = json_dumps(tools, JSON_COMPACT);
    if (!self->tools)
        return FAIL_NO_MEMORY(&body->fault->error);
    if (strlen(self->tools) * (size_t)self->choices_per_prompt <= MOST_TOOL_BYTES)
        return ASSAY_OK;
    return REFUSE_FIELD(body->fault, "tools",
                        "has %zu bytes, which with n=%d is more than the limit of %d",
                        strlen(self->tools), self->choices_per_prompt, MOST_TOOL_BYTES);
}

// Most templates know the first name of the switch, and DeepSeek's and Granite's the second.
static assay_status add_effort(const served_model *model, const fields *body, json_t *variables) {
    json_t *effort;
    TRY(field_find(body, "reasoning_effort", JSON_STRING, &effort));
    if (!effort)
        return ASSAY_OK;
    bool thinks = !value_is_word(effort, "none");
    if (!model->template.has_switch && !(thinks && model->template.has_effort))
        return REFUSE_FEATURE(
            body->fault, "reasoning_effort",
            "is not supported: the model's chat template has no such setting" WAY_OUT,
            "reasoning_effort");
    json_t *settings = json_pack("{sb sb sO*}", "enable_thinking", thinks, "thinking", thinks,
                                 "reasoning_effort", thinks ? effort : NULL);
    return json_object_update_new(variables, settings) == 0 ? ASSAY_OK
                                                            : FAIL_NO_MEMORY(&body->fault->error);
}

// Each of the three overrides those before it.
static assay_status read_variables(const served_model *model, const fields *body,
                                   json_t **variables) {
    json_t *given;
    TRY(field_find(body, "chat_template_kwargs", JSON_OBJECT, &given));
    *variables = json_loads(model->variables ? model->variables : "{}", JSON_ALLOW_NUL, NULL);
    if (!*variables)
        return FAIL_NO_MEMORY(&body->fault->error);
    TRY(add_effort(model, body, *variables));
    return !given || json_object_update(*variables, given) == 0
               ? ASSAY_OK
               : FAIL_NO_MEMORY(&body->fault->error);
}

// ---- A call that is demanded ----

// Of a tool, or of a choice of one.
static const json_t *name_of(const json_t *tool) {
    return json_object_get(json_object_get(tool, "function"), "name");
}

static bool has_tool(const json_t *tools, const json_t *name) {
    for (size_t i = 0; i < json_array_size(tools); i++)
        if (json_equal(name_of(json_array_get(tools, i)), name))
            return true;
    return false;
}

static assay_status read_tool_choice(const served_model *model, const fields *body,
                                     json_t *variables, api_request *self) {
    const json_t *choice = field_get(body, "tool_choice");
    if (!choice || value_is_word(choice, "auto") || value_is_word(choice, "none"))
        return ASSAY_OK;
    const json_t *tools = field_get(body, "tools"), *name = name_of(choice);
    if (!name && !value_is_word(choice, "required"))
        return REFUSE_FEATURE(body->fault, "tool_choice",
                              "must be \"auto\", \"none\", \"required\", or name a function");
    if (!self->tools || (name && !has_tool(tools, name)))
        return REFUSE_FIELD(body->fault, "tool_choice", "asks for a tool that is not in 'tools'");
    if (name)
        self->allows_many_calls = false;
    else if (json_array_size(tools) == 1)
        name = name_of(json_array_get(tools, 0));
    return request_open_call(model, variables, json_string_value(name), self, body->fault);
}

// ---- The prompt ----

static assay_status check_earlier_calls(const served_model *model, const json_t *messages,
                                        api_fault *fault) {
    if (model->template.calls != CALLS_LEFT_OUT)
        return ASSAY_OK;
    for (size_t i = 0; i < json_array_size(messages); i++) {
        if (!json_object_get(json_array_get(messages, i), "tool_calls"))
            continue;
        words path = {""};
        string_append(path.string, sizeof path.string, "messages[%zu].tool_calls", i);
        return REFUSE_FEATURE(fault, path.string,
                              "is not supported: the model's chat template leaves them out");
    }
    return ASSAY_OK;
}

static assay_status encode(const served_model *model, const json_t *messages,
                           const json_t *variables, api_request *self, assay_error *error) {
    char *message_text = json_dumps(messages, JSON_COMPACT);
    char *variable_text = json_dumps(variables, JSON_COMPACT);
    const assay_chat *chat =
        ASSAY_CHAT(.messages = message_text, .tools = self->tools, .variables = variable_text);
    assay_status status =
        message_text && variable_text
            ? assay_tokenizer_encode_messages(model->tokenizer, chat, &self->prompts[0], error)
            : FAIL_NO_MEMORY(error);
    free(message_text);
    free(variable_text);
    return status;
}

assay_status request_read_chat(const served_model *model, const fields *body, api_request *self) {
    api_fault *fault = body->fault;
    if (!model->tokenizer || !assay_tokenizer_describe(model->tokenizer)->chat_format)
        return REFUSE_FEATURE(fault, "messages", "needs a %s, and the model has none; %s",
                              model->tokenizer ? "chat template" : "tokenizer",
                              "use /v1/completions");
    TRY(read_tools(model, body, self));
    self->prompt_count = 1;
    json_t *messages = json_array(), *variables = NULL;
    assay_status status = request_read_messages(body, messages);
    if (status == ASSAY_OK)
        status = check_earlier_calls(model, messages, fault);
    if (status == ASSAY_OK)
        status = read_variables(model, body, &variables);
    if (status == ASSAY_OK)
        status = encode(model, messages, variables, self, &fault->error);
    if (status == ASSAY_OK)
        status = read_tool_choice(model, body, variables, self);
    json_decref(messages);
    json_decref(variables);
    return status;
}
