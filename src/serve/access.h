// Who may ask. A browser lets any page send requests to this machine, and lets it read the answers
// if the page's own name is made to point here. So a request's origin and its Host must be ours.
#pragma once

#include "serve/api/fault.h"

typedef struct access_rules {
    const char *api_key;                       // NULL: none is needed
    const char *const *hosts, *const *origins; // allowed, beside our own
    int host_count, origin_count;
    const char *own_host; // the name or address that is listened on
    bool is_loopback;
} access_rules;

// Each is NULL if the request lacks that header.
typedef struct credentials {
    const char *host, *origin, *fetch_site, *authorization;
} credentials;

// Refuses rules that are unsafe, or that could match nothing.
assay_status access_check_rules(const access_rules *self, assay_error *error);

// With a 403, and with a 401.
assay_status access_check_source(const access_rules *self, const credentials *given,
                                 api_fault *fault);
assay_status access_check_key(const access_rules *self, const credentials *given, api_fault *fault);

// Whether pages of that origin were allowed by name. It may be NULL.
bool access_lists_origin(const access_rules *self, const char *origin);
