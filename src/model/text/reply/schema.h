// Which types a tool's JSON Schema allows a parameter, as far as that tells a string from the rest.
#pragma once

#include <jansson.h>

enum { STRING_TYPE = 1 << JSON_STRING };

// A bit for each json_type, where every number is a real. If the schema does not allow a string, or
// does not say, all are set. `parameters` may be NULL.
unsigned schema_types(const json_t *parameters, const char *key);
