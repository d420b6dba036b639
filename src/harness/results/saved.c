#include "harness/results/saved.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

const char *const saved_status_names[] = {"pass", "fail", "skip", NULL};

typedef struct allocation {
    struct allocation *next;
    max_align_t bytes[];
} allocation;

void *saved_allocate(saved_run *self, size_t count, size_t element_bytes) {
    allocation *fresh = calloc(1, sizeof *fresh + count * element_bytes);
    self->is_out_of_memory |= !fresh;
    if (!fresh)
        return NULL;
    fresh->next = self->allocations;
    self->allocations = fresh;
    return fresh->bytes;
}

const char *saved_keep(saved_run *self, const char *string) {
    size_t bytes = strlen(string) + 1;
    char *copy = saved_allocate(self, bytes, 1);
    return copy ? memcpy(copy, string, bytes) : "";
}

void saved_run_free(saved_run *self) {
    for (allocation *next = self->allocations, *after; next; next = after) {
        after = next->next;
        free(next);
    }
    *self = (saved_run){0};
}

bool saved_run_has_tasks(const saved_run *self) {
    for (int i = 0; i < self->result_count; i++)
        if (self->results[i].has_theirs || self->results[i].has_reference)
            return true;
    return false;
}

bool saved_runs_share_device(const saved_run *first, const saved_run *second) {
    return strcmp(first->backend, second->backend) == 0 &&
           strcmp(first->device, second->device) == 0 &&
           first->compute_units == second->compute_units;
}

const saved_setting *saved_setting_find(const saved_result *self, const char *name) {
    for (int i = 0; i < self->setting_count; i++)
        if (strcmp(self->settings[i].name, name) == 0)
            return &self->settings[i];
    return NULL;
}

static bool has_settings_of(const saved_result *self, const saved_result *other,
                            const char *ignored) {
    for (int i = 0; i < other->setting_count; i++) {
        const saved_setting *wanted = &other->settings[i];
        if (wanted->is_default || (ignored && strcmp(wanted->name, ignored) == 0))
            continue;
        const saved_setting *found = saved_setting_find(self, wanted->name);
        if (!found || strcmp(found->value, wanted->value) != 0)
            return false;
    }
    return true;
}

bool saved_cases_match(const saved_result *first, const saved_result *second, const char *ignored) {
    return strcmp(first->op, second->op) == 0 && has_settings_of(first, second, ignored) &&
           has_settings_of(second, first, ignored);
}
