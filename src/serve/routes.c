#include "serve/routes.h"

#include <string.h>

const char *const route_paths[ROUTE_COUNT] = {
    [ROUTE_CHAT] = "/v1/chat/completions", [ROUTE_COMPLETIONS] = "/v1/completions",
    [ROUTE_MODELS] = "/v1/models",         [ROUTE_HEALTH] = "/health",
    [ROUTE_METRICS] = "/metrics",          [ROUTE_OTHER] = "other",
};

// Any name after /v1/models/ is the loaded model's.
route route_of(const char *path) {
    for (route next = 0; next < ROUTE_OTHER; next++) {
        size_t length = strlen(route_paths[next]);
        if (strncmp(path, route_paths[next], length) == 0 &&
            (!path[length] || (path[length] == '/' && (!path[length + 1] || next == ROUTE_MODELS))))
            return next;
    }
    return ROUTE_OTHER;
}
