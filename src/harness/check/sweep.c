// Lists of cases, from settings with several values.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/spelling.h"
#include "harness/check/case.h"

enum { MOST_CASES = 100000, WORD_BYTES = 128 };

assay_status case_list_add(case_list *self, const test_case *next, assay_error *error) {
    if (self->count == MOST_CASES)
        return FAIL(error, ASSAY_ERROR_ARGUMENT, "the sweep has more than %d cases", MOST_CASES);
    test_case *cases = array_grow(self->cases, self->count, sizeof *cases);
    if (!cases)
        return FAIL_NO_MEMORY(error);
    self->cases = cases;
    self->cases[self->count++] = *next;
    return ASSAY_OK;
}

static assay_status sweep(case_list *self, const test_case *base, const char *const *settings,
                          int setting_count, assay_error *error) {
    if (setting_count == 0)
        return case_list_add(self, base, error);
    char name[WORD_BYTES], value[WORD_BYTES];
    const char *cursor = strchr(settings[0], '=');
    if (!cursor)
        return FAIL(error, ASSAY_ERROR_ARGUMENT, "'%s' is not name=value", settings[0]);
    size_t name_length = (size_t)(cursor - settings[0]);
    snprintf(name, sizeof name, "%.*s", (int)name_length, settings[0]);
    for (int later = 1; later < setting_count; later++) {
        char other[WORD_BYTES];
        snprintf(other, sizeof other, "%.*s", (int)strcspn(settings[later], "="), settings[later]);
        if (spelled_alike(name, other))
            return REFUSE(error, "%s is set twice; to sweep it, write %s=A,B", name, name);
    }
    TRY(error_context(error, check_commas(cursor + 1, error), "%.60s", settings[0]));
    while (*cursor++) {
        cursor += strspn(cursor, " ");
        size_t length = strcspn(cursor, ",");
        snprintf(value, sizeof value, "%.*s", (int)length, cursor);
        cursor += length;
        test_case next = *base;
        TRY(case_set(&next, name, value, error));
        TRY(sweep(self, &next, settings + 1, setting_count - 1, error));
    }
    return ASSAY_OK;
}

assay_status case_list_sweep(case_list *self, const op *op, const char *const *settings,
                             int setting_count, assay_error *error) {
    test_case base = case_default(op);
    return sweep(self, &base, settings, setting_count, error);
}

assay_status case_list_add_lines(case_list *self, const op *op, const char *const *lines,
                                 assay_error *error) {
    for (; lines && *lines; lines++) {
        char line[512], *rest;
        snprintf(line, sizeof line, "%s", *lines);
        const char *settings[CASE_MAX_SETTINGS];
        int count = 0;
        for (char *word = strtok_r(line, " ", &rest); word && count < CASE_MAX_SETTINGS;
             word = strtok_r(NULL, " ", &rest))
            settings[count++] = word;
        TRY(case_list_sweep(self, op, settings, count, error));
    }
    return ASSAY_OK;
}

void case_list_free(case_list *self) {
    free(self->cases);
    *self = (case_list){0};
}
