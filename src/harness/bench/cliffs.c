#include "harness/bench/cliffs.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// 0 turns a setting off, and so is next to any value.
static bool are_close(const setting *first, const setting *second) {
    double a = strtod(first->value, NULL), b = strtod(second->value, NULL);
    return !first->is_number || a == 0 || b == 0 || fmax(a, b) <= 2 * fmin(a, b);
}

static bool are_neighbours(const test_case *own, const test_case *other, setting *difference) {
    setting ours[CASE_MAX_SETTINGS], theirs[CASE_MAX_SETTINGS];
    int count = case_settings(own, ours), different = 0;
    if (own->op != other->op || case_settings(other, theirs) != count)
        return false;
    for (int i = 0; i < count; i++) {
        if (strcmp(ours[i].name, theirs[i].name) != 0 || !are_close(&ours[i], &theirs[i]))
            return false;
        if (strcmp(ours[i].value, theirs[i].value) != 0) {
            *difference = theirs[i];
            different++;
        }
    }
    return different == 1;
}

static bool counts(const result *self) {
    return self->timing && self->is_choice;
}

cliff cliff_find(const result *self, const result *results, int count) {
    cliff worst = {.ratio = CLIFF_RATIO};
    for (const result *other = results; other < results + count && counts(self); other++) {
        cliff next = {.neighbour = other};
        if (!counts(other) ||
            !are_neighbours(&self->test_case, &other->test_case, &next.difference))
            continue;
        double more_work = fmax(self->limit.time_us / other->limit.time_us, 1);
        next.ratio = self->timing->time_us.median / other->timing->time_us.median / more_work;
        if (next.ratio > worst.ratio)
            worst = next;
    }
    return worst;
}
