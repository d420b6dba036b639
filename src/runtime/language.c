#include "runtime/language.h"

#include <strings.h>

bool path_has_ending(const char *path, const char *ending) {
    size_t length = strlen(path), tail = strlen(ending);
    return length >= tail && strcasecmp(path + length - tail, ending) == 0;
}

const backend *backend_for_ending(const char *path) {
    for (const backend *const *next = backends; *next; next++)
        if ((*next)->language && path_has_ending(path, (*next)->language->ending))
            return *next;
    return NULL;
}

const backend *backend_for_source(const char *path) {
    const backend *found = backend_for_ending(path);
    for (const backend *const *next = backends; *next && !found; next++)
        if ((*next)->language && (*next)->language->takes_other_endings)
            found = *next;
    return found;
}

// The back ends are listed fastest first, so this puts the most portable language first.
words language_endings(const char *last) {
    words list = {""};
    const char *ending = last;
    for (const backend *const *next = backends; *next; next++) {
        if (!(*next)->language)
            continue;
        if (ending) {
            words rest = list;
            list = (words){""};
            string_append(list.string, sizeof list.string, "%s%s%s", *rest.string ? ", " : " or ",
                          ending, rest.string);
        }
        ending = (*next)->language->ending;
    }
    words all = {""};
    string_append(all.string, sizeof all.string, "%s%s", ending, list.string);
    return all;
}

assay_status language_require(const language *self, language_feature feature, const char *what,
                              assay_error *error) {
    if (self->features & feature)
        return ASSAY_OK;
    words names = {""};
    for (const backend *const *next = backends; *next; next++)
        if ((*next)->language && (*next)->language->features & feature)
            string_append_item(names.string, sizeof names.string, (*next)->language->name);
    return REFUSE(error, "%s is only for %s", what, names.string);
}

void compile_report_add(compile_report *self, const char *kernel, kernel_resources resources) {
    text *out = &self->kernels;
    text_add(out, "%s: ", kernel);
    if (resources.registers)
        text_add(out, "%d registers, %d bytes of spill stores and %d of spill loads, %d of stack, ",
                 resources.registers, resources.spill_store_bytes, resources.spill_load_bytes,
                 resources.stack_bytes);
    text_add(out, "%d bytes of shared memory", resources.static_shared_bytes);
    if (resources.dynamic_shared_bytes)
        text_add(out, " and %d dynamic", resources.dynamic_shared_bytes);
    text_add(out, "\n");
}
