// $ASSAY_METAL_MAC: settings, with commas between them, of a Mac for the simulator to play.
#include <stdlib.h>
#include <string.h>

#include "simulator/objc/objects.h"

static const char *role(void) {
    const char *given = getenv("ASSAY_METAL_MAC");
    return given ? given : "";
}

bool role_is_mac(void) {
    return *role();
}

// The value of the next NAME=VALUE at or after `from`; NULL if there is none.
static const char *next_value(const char *from, const char *name) {
    size_t length = strlen(name);
    for (; from; from = strchr(from, ',')) {
        from += *from == ',';
        if (strncmp(from, name, length) == 0 && from[length] == '=')
            return from + length + 1;
    }
    return NULL;
}

int role_number(const char *name, int usual) {
    const char *value = next_value(role(), name);
    return value ? (int)strtol(value, NULL, 10) : usual;
}

bool role_names_source(const char *name, const char *source) {
    for (const char *value = role(); (value = next_value(value, name));)
        if (memmem(source, strlen(source), value, strcspn(value, ",")))
            return true;
    return false;
}
