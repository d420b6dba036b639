// Finding a tensor by name, and helping with a name that is not there.
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "files/catalog.h"

// How much of `wanted` a name has: all of it, or else a start and an end, as a slip leaves them.
static size_t likeness(const char *name, const char *wanted) {
    size_t name_length = strlen(name), wanted_length = strlen(wanted);
    if (strstr(name, wanted))
        return wanted_length;
    size_t shorter = name_length < wanted_length ? name_length : wanted_length;
    size_t start = 0, end = 0;
    while (start < shorter && name[start] == wanted[start])
        start++;
    while (start + end < shorter && name[name_length - 1 - end] == wanted[wanted_length - 1 - end])
        end++;
    return start + end;
}

// Lists the few names that are most like `wanted`; among equals, the first.
static void list_names(const catalog *self, const char *wanted, char *string, size_t capacity) {
    enum { SHOWN = 3 };
    struct {
        const char *name;
        size_t likeness;
    } best[SHOWN + 1] = {0};
    for (size_t i = 0; i < self->count; i++) {
        const char *name = self->entries[i].tensor.name;
        size_t score = likeness(name, wanted);
        size_t place = i < SHOWN ? i : SHOWN;
        for (; place > 0 && best[place - 1].likeness < score; place--)
            best[place] = best[place - 1];
        best[place].name = name;
        best[place].likeness = score;
    }
    *string = 0;
    for (size_t i = 0; i < SHOWN && i < self->count; i++)
        string_append_item(string, capacity, best[i].name);
    if (self->count > SHOWN)
        string_append(string, capacity, " and %zu more", self->count - SHOWN);
}

static int compare_with_name(const void *name, const void *tensor) {
    return strcmp(name, ((const file_tensor *)tensor)->name);
}

assay_status catalog_find(const catalog *self, const char *name, const file_tensor **result,
                          assay_error *error) {
    *result = NULL;
    if (self->count == 0)
        return FAIL_BAD_FILE(error, "it holds no tensors");
    if (!name && self->count == 1) {
        *result = &self->entries[0].tensor;
        return ASSAY_OK;
    }
    if (name)
        *result =
            bsearch(name, self->entries, self->count, sizeof *self->entries, compare_with_name);
    if (*result)
        return ASSAY_OK;

    char names[512];
    list_names(self, name ? name : "", names, sizeof names);
    if (!name)
        return FAIL(error, ASSAY_ERROR_ARGUMENT, "name one of its tensors: %s", names);
    return FAIL(error, ASSAY_ERROR_ARGUMENT, "no tensor is called %s; it has %s", name,
                *names ? names : "only one, which has no name");
}
