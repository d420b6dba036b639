#include "runtime/wgsl.h"

#include <string.h>

bool wgsl_seek(expression_reader *reader, const char *word) {
    char name[VALUE_WORD_BYTES];
    while (*reader->next) {
        if (!expression_take_name(reader, name))
            reader->next = expression_step(reader->next);
        else if (strcmp(name, word) == 0)
            return true;
    }
    return false;
}

const char *wgsl_declaration_start(const char *code, const char *inside) {
    while (inside > code && !strchr(";}", inside[-1]))
        inside--;
    return inside;
}

const char *wgsl_closing(const char *inside) {
    for (int depth = 1; *inside; inside++)
        if ((depth += !!strchr("({[", *inside) - !!strchr(")}]", *inside)) == 0)
            break;
    return inside;
}

const char *wgsl_struct_members(const char *code, const char *name) {
    for (expression_reader reader = {code}; *name && wgsl_seek(&reader, "struct");)
        if (expression_take(&reader, name) && expression_take(&reader, "{"))
            return reader.next;
    return NULL;
}
