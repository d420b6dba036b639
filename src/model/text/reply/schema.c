#include "model/text/reply/schema.h"

#include <string.h>

#include "base/sizes.h"

enum {
    BOOLEAN = 1 << JSON_TRUE | 1 << JSON_FALSE,
    ALL_TYPES = 0xff,
    MOST_VISITS = 256, // since references may go round
};

static unsigned type_named(const json_t *name) {
    static const struct {
        const char *name;
        unsigned bits;
    } types[] = {
        {"string", STRING_TYPE},      {"boolean", BOOLEAN},     {"integer", 1 << JSON_REAL},
        {"number", 1 << JSON_REAL},   {"null", 1 << JSON_NULL}, {"array", 1 << JSON_ARRAY},
        {"object", 1 << JSON_OBJECT},
    };
    for (int i = 0; i < COUNT_OF(types) && json_is_string(name); i++)
        if (strcmp(json_string_value(name), types[i].name) == 0)
            return types[i].bits;
    return 0;
}

static unsigned type_of(const json_t *value) {
    return value ? 1U << (json_is_number(value) ? JSON_REAL : json_typeof(value)) : 0;
}

// 0 if the schema does not say.
static unsigned own_types(const json_t *schema) {
    const json_t *type = json_object_get(schema, "type"), *listed = json_object_get(schema, "enum");
    unsigned types = type_named(type) | type_of(json_object_get(schema, "const"));
    for (size_t i = 0; i < json_array_size(type); i++)
        types |= type_named(json_array_get(type, i));
    for (size_t i = 0; i < json_array_size(listed); i++)
        types |= type_of(json_array_get(listed, i));
    return types;
}

// Such as "#/$defs/Unit", which is how Pydantic writes an enumeration. NULL for any other.
static const json_t *referred_to(const json_t *root, const json_t *schema) {
    static const char *const places[][2] = {{"#/$defs/", "$defs"},
                                            {"#/definitions/", "definitions"}};
    const char *path = json_string_value(json_object_get(schema, "$ref"));
    for (int i = 0; path && i < COUNT_OF(places); i++)
        if (strncmp(path, places[i][0], strlen(places[i][0])) == 0)
            return json_object_get(json_object_get(root, places[i][1]),
                                   path + strlen(places[i][0]));
    return NULL;
}

static unsigned types_allowed(const json_t *root, const json_t *schema, int *visits) {
    if (!schema || ++*visits > MOST_VISITS)
        return ALL_TYPES;
    const json_t *any = json_object_get(schema, "anyOf"), *all = json_object_get(schema, "allOf");
    any = any ? any : json_object_get(schema, "oneOf");
    unsigned types = own_types(schema);
    for (size_t i = 0; i < json_array_size(any); i++)
        types |= types_allowed(root, json_array_get(any, i), visits);
    types = types ? types : types_allowed(root, referred_to(root, schema), visits);
    for (size_t i = 0; i < json_array_size(all); i++)
        types &= types_allowed(root, json_array_get(all, i), visits);
    return types;
}

unsigned schema_types(const json_t *parameters, const char *key) {
    const json_t *schema = json_object_get(json_object_get(parameters, "properties"), key);
    unsigned types = types_allowed(parameters, schema, &(int){0});
    return types & STRING_TYPE ? types : ALL_TYPES;
}
