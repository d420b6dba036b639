// Finding where a kernel assumes the size of a subgroup.
#include <stdlib.h>

#include "backends/webgpu/language/scan.h"
#include "backends/webgpu/language/wgsl.h"

bool wgsl_uses_subgroups(const char *code) {
    for (expression_reader reader = {code}; *reader.next;) {
        char name[VALUE_WORD_BYTES] = "";
        if (!expression_take_name(&reader, name))
            reader.next = expression_step(reader.next);
        if (strncmp(name, "subgroup", strlen("subgroup")) == 0 &&
            (expression_take(&reader, "(") || strstr(name, "_id")))
            return true;
    }
    return false;
}

// Numbers in attributes and in types stay as they are.
int wgsl_replace_subgroup_size(text *code, int assumed, int actual) {
    wgsl_editor editor = {text_string(code)};
    int line = 1, first = 0;
    for (const char *next = editor.copied, *end; *next; next = end) {
        bool is_type = strncmp(next, "array<", strlen("array<")) == 0;
        end = *next == '@' ? wgsl_closing(expression_step(next + strcspn(next, "(")))
              : is_type    ? wgsl_argument_end(next)
                           : expression_step(next);
        char *suffix = NULL;
        long number = *next >= '1' && *next <= '9' ? strtol(next, &suffix, 10) : 0;
        if (suffix && (number == assumed || number == assumed - 1) && *suffix != '.') {
            text_add(wgsl_edit_at(&editor, next), "%ld", number - assumed + actual);
            wgsl_edit_skip(&editor, suffix);
            first = first ? first : line;
        }
        for (; next < end; next++)
            line += *next == '\n';
    }
    return wgsl_edit_finish(&editor, code, NULL) == ASSAY_OK ? first : 0;
}
