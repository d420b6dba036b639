// The file of --chat-template: Jinja, or JSON that holds it, as tokenizer_config.json does.
#include <jansson.h>
#include <string.h>
#include <strings.h>

#include "models.h"

static const char *string_at(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static const char *find_named(const json_t *templates, const char *name) {
    for (size_t i = 0; i < json_array_size(templates); i++) {
        const json_t *entry = json_array_get(templates, i);
        if (string_at(entry, "name") && strcmp(string_at(entry, "name"), name) == 0)
            return string_at(entry, "template");
    }
    return NULL;
}

// The key holds one template, or a list of named ones.
static const char *find_template(const json_t *root, bool has_tools) {
    const json_t *templates = json_object_get(root, "chat_template");
    if (json_is_string(templates))
        return json_string_value(templates);
    const char *for_tools = has_tools ? find_named(templates, "tool_use") : NULL;
    return for_tools ? for_tools : find_named(templates, "default");
}

assay_status run_read_template(const options *options, text *source, assay_error *error) {
    const char *path = options->chat_template, *ending = strrchr(path, '.');
    TRY(run_read_file(path, source, error));
    json_error_t fault;
    json_t *root = json_loads(source->data, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &fault);
    if (!root && ending && strcasecmp(ending, ".json") == 0)
        return REFUSE(error, "%s is not valid JSON: line %d: %s", path, fault.line, fault.text);
    if (!root)
        return ASSAY_OK;
    const char *found = find_template(root, options->tools != NULL);
    bool has_template = found && *found;
    source->length = 0;
    if (has_template)
        text_add(source, "%s", found);
    json_decref(root);
    if (!has_template)
        return REFUSE(error,
                      "%s is JSON with no chat_template; look for chat_template.jinja beside it",
                      path);
    return source->failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}
