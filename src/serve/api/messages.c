// OpenAI's messages, as chat templates expect them: content is one string, and a call's arguments
// are an object.
#include "base/sizes.h"
#include "files/json_parse.h"
#include "serve/api/request.h"

// Takes `value`, which is NULL if it could not be made.
static assay_status set(json_t *object, const char *key, json_t *value, api_fault *fault) {
    return json_object_set_new(object, key, value) == 0 ? ASSAY_OK : FAIL_NO_MEMORY(&fault->error);
}

static assay_status append_object(json_t *array, json_t **object, api_fault *fault) {
    *object = json_object();
    return json_array_append_new(array, *object) == 0 ? ASSAY_OK : FAIL_NO_MEMORY(&fault->error);
}

static assay_status copy_string(const fields *from, const char *key, json_t *out) {
    json_t *string;
    TRY(field_find(from, key, JSON_STRING, &string));
    return string ? set(out, key, json_incref(string), from->fault) : ASSAY_OK;
}

static assay_status read_role(const fields *message, json_t *out) {
    static const char *const roles[] = {"system", "user", "assistant", "tool"};
    const json_t *role = field_get(message, "role");
    if (value_is_word(role, "developer")) // OpenAI's newer name, which few templates know
        return set(out, "role", json_string("system"), message->fault);
    for (int i = 0; i < COUNT_OF(roles); i++)
        if (value_is_word(role, roles[i]))
            return copy_string(message, "role", out);
    return REFUSE_FIELD(message->fault, field_path(message, "role").string,
                        "must be system, developer, user, assistant or tool");
}

static assay_status join_parts(const fields *message, text *joined) {
    for (size_t i = 0; i < json_array_size(field_get(message, "content")); i++) {
        fields part;
        json_t *type, *string;
        TRY(field_enter_item(message, "content", i, &part));
        TRY(field_require(&part, "type", JSON_STRING, &type));
        if (!value_is_word(type, "text") && !value_is_word(type, "refusal"))
            return REFUSE_FEATURE(part.fault, field_path(&part, "type").string,
                                  "is %.40s, but only text is supported", json_string_value(type));
        TRY(field_require(&part, json_string_value(type), JSON_STRING, &string));
        text_add(joined, "%s", i > 0 ? "\n" : "");
        text_add_bytes(joined, json_string_value(string), json_string_length(string));
    }
    return joined->failed ? FAIL_NO_MEMORY(&message->fault->error) : ASSAY_OK;
}

static assay_status read_content(const fields *message, json_t *out) {
    const json_t *content = field_get(message, "content");
    if (json_is_string(content))
        return copy_string(message, "content", out);
    bool may_be_absent = value_is_word(field_get(message, "role"), "assistant");
    if (content ? !json_is_array(content) : !may_be_absent)
        return REFUSE_FIELD(message->fault, field_path(message, "content").string,
                            "must be a string or an array of parts");
    text joined = {0};
    assay_status status = join_parts(message, &joined);
    if (status == ASSAY_OK)
        status =
            set(out, "content", json_stringn(text_string(&joined), joined.length), message->fault);
    text_free(&joined);
    return status;
}

// What a model wrote that is no object goes back to it as it was.
static json_t *arguments_as_object(json_t *arguments) {
    if (!arguments || value_is_word(arguments, ""))
        return json_object();
    json_t *parsed = NULL;
    if (json_is_string(arguments))
        json_parse("", json_string_value(arguments), json_string_length(arguments), MOST_NESTING,
                   &parsed, NULL);
    if (json_is_object(parsed))
        return parsed;
    json_decref(parsed);
    return json_incref(arguments);
}

static assay_status read_call(const fields *call, json_t *out) {
    fields function;
    json_t *name;
    TRY(field_enter(call, "function", &function));
    TRY(field_require(&function, "name", JSON_STRING, &name));
    TRY(copy_string(call, "id", out));
    TRY(set(out, "type", json_string("function"), call->fault));
    json_t *arguments = arguments_as_object(field_get(&function, "arguments"));
    return set(out, "function", json_pack("{sO so}", "name", name, "arguments", arguments),
               call->fault);
}

// Templates ask whether a message has the key, so an empty list is left out.
static assay_status read_calls(const fields *message, json_t *out) {
    json_t *calls;
    TRY(field_find(message, "tool_calls", JSON_ARRAY, &calls));
    if (json_array_size(calls) > 0)
        TRY(set(out, "tool_calls", json_array(), message->fault));
    for (size_t i = 0; i < json_array_size(calls); i++) {
        fields call;
        json_t *copy;
        TRY(field_enter_item(message, "tool_calls", i, &call));
        TRY(append_object(json_object_get(out, "tool_calls"), &copy, message->fault));
        TRY(read_call(&call, copy));
    }
    return ASSAY_OK;
}

// Other keys, which clients keep in their histories, mean nothing to a model.
static assay_status read_message(const fields *message, json_t *out) {
    static const char *const unsupported[] = {"audio", "function_call", "images"};
    static const char *const strings[] = {"name", "tool_call_id", "reasoning_content", "reasoning",
                                          "thinking"};
    for (int i = 0; i < COUNT_OF(unsupported); i++) {
        const json_t *value = field_get(message, unsupported[i]);
        if (value && (!json_is_array(value) || json_array_size(value) > 0))
            return REFUSE_FEATURE(message->fault, field_path(message, unsupported[i]).string,
                                  "is not supported");
    }
    TRY(read_role(message, out));
    TRY(read_content(message, out));
    for (int i = 0; i < COUNT_OF(strings); i++)
        TRY(copy_string(message, strings[i], out));
    return read_calls(message, out);
}

assay_status request_read_messages(const fields *body, json_t *out) {
    json_t *messages;
    TRY(field_require(body, "messages", JSON_ARRAY, &messages));
    if (json_array_size(messages) == 0)
        return REFUSE_FIELD(body->fault, "messages", "is empty");
    for (size_t i = 0; i < json_array_size(messages); i++) {
        fields message;
        json_t *copy;
        TRY(field_enter_item(body, "messages", i, &message));
        TRY(append_object(out, &copy, body->fault));
        TRY(read_message(&message, copy));
    }
    return ASSAY_OK;
}
