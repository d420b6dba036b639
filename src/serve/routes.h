// The paths that are served.
#pragma once

#include <stdbool.h>

typedef enum route {
    ROUTE_CHAT,
    ROUTE_COMPLETIONS,
    ROUTE_MODELS,
    ROUTE_HEALTH,
    ROUTE_METRICS,
    ROUTE_OTHER,
    ROUTE_COUNT,
} route;

extern const char *const route_paths[ROUTE_COUNT];

route route_of(const char *path);

static inline bool route_takes_post(route self) {
    return self == ROUTE_CHAT || self == ROUTE_COMPLETIONS;
}

static inline const char *route_methods(route self) {
    return route_takes_post(self) ? "POST, OPTIONS" : "GET, HEAD, OPTIONS";
}
